job "gateways" {
  group "ingress" {
    network {
      mode = "bridge"
      port "in" { to = 8080 }
    }
    service {
      name = "in"
      port = "in"
      connect {
        gateway {
          proxy {
            connect_timeout          = "3s"
            envoy_dns_discovery_type = "LOGICAL_DNS"
            config { envoy_stats_tags = ["team=${NOMAD_JOB_ID}"] }
          }
          ingress {
            tls {
              enabled         = true
              tls_min_version = "TLSv1_2"
            }
            listener {
              port = 8080
              service { name = "db" }
            }
            listener {
              port     = 8081
              protocol = "http"
              service {
                name  = "shop"
                hosts = ["shop.example"]
              }
            }
            listener {
              port     = 8082
              protocol = "http2"
              service { name = "*" }
            }
            listener {
              port     = 8083
              protocol = "grpc"
              service { name = "rpc" }
            }
          }
        }
      }
    }
  }

  group "terminating" {
    network { mode = "bridge" }
    service {
      name = "out"
      connect {
        gateway {
          terminating {
            service {
              name    = "billing"
              ca_file = "/etc/ca.pem"
              sni     = "billing.example"
            }
          }
        }
      }
    }
  }

  group "mesh" {
    network {
      mode = "bridge"
      port "wan" { to = 8443 }
    }
    service {
      name = "across"
      port = "wan"
      connect {
        gateway {
          mesh {}
        }
      }
    }
  }

  group "on-host" {
    network { mode = "host" }
    service {
      name = "near"
      connect {
        gateway {
          terminating {
            service { name = "*" }
          }
        }
        sidecar_task {
          name = "envoy"
          config { image = "envoy:own" }
          logs { max_files = 5 }
          resources { memory = 99 }
        }
      }
    }
  }
}
