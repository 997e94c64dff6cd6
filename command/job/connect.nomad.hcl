# Two services in Consul's service mesh. To try them, with Docker running:
#
#   consul agent -dev
#   sudo nomad agent -dev-connect
#   nomad job run example.nomad.hcl
#
# Then "curl NODE:9002" shows the page that "web" has fetched from "api".
job "mesh" {
  group "api" {
    # A proxy shares a network with its service, and with nothing else.
    network {
      mode = "bridge"
    }

    service {
      name = "api"
      port = "9001"

      # The servers add a task that runs Envoy, and a port for it.
      connect {
        sidecar_service {}
      }
    }

    task "server" {
      driver = "docker"

      # It listens on loopback, so the proxy is the only way in.
      config {
        image   = "busybox:1"
        command = "sh"
        args    = ["-c", "echo hello from api > /local/index.html; exec httpd -f -p 127.0.0.1:9001 -h /local"]
      }
    }
  }

  group "web" {
    network {
      mode = "bridge"

      port "http" {
        static = 9002
        to     = 9002
      }
    }

    service {
      name = "web"
      port = "http"

      connect {
        sidecar_service {
          proxy {
            # The proxy offers "api" at 127.0.0.1:8080, which tasks find in NOMAD_UPSTREAM_ADDR_api.
            upstreams {
              destination_name = "api"
              local_bind_port  = 8080
            }
          }
        }
      }
    }

    task "server" {
      driver = "docker"

      config {
        image   = "busybox:1"
        command = "sh"
        args    = ["-c", "httpd -p 9002 -h /local; while sleep 2; do wget -qO - http://${NOMAD_UPSTREAM_ADDR_api} > /local/page; mv /local/page /local/index.html; done"]
      }
    }
  }
}
