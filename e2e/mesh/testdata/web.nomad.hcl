variable "node" {}
variable "out" {}

job "web" {
  constraint {
    attribute = "${node.unique.name}"
    value     = var.node
  }

  group "web" {
    network { mode = "bridge" }

    service {
      name = "web"
      port = "9002"
      connect {
        sidecar_service {
          proxy {
            upstreams {
              destination_name = "api"
              local_bind_port  = 8080
            }
          }
        }
        sidecar_task {
          driver = "raw_exec"
          config {
            command = "consul"
            args    = ["connect", "proxy", "-service", "web", "-service-addr", "127.0.0.1:9002", "-listen", ":${NOMAD_PORT_connect_proxy_web}", "-upstream", "api:${NOMAD_UPSTREAM_PORT_api}"]
          }
        }
      }
    }

    task "main" {
      driver = "raw_exec"
      env { OUT = var.out }
      config {
        command = "/bin/sh"
        args = ["-c", <<-END
          while sleep 0.2; do
            busybox timeout 5 busybox wget -qO- http://$NOMAD_UPSTREAM_ADDR_api > $OUT/next || echo refused > $OUT/next
            mv $OUT/next $OUT/page
          done
          END
        ]
      }
    }
  }

  group "native" {
    network { mode = "bridge" }

    service {
      name = "native"
      port = "9003"
      connect { native = true }
    }

    task "main" {
      driver = "raw_exec"
      env { OUT = var.out }
      template {
        destination = "secrets/mesh"
        change_mode = "noop"
        data        = <<-END
          {{ with caLeaf "native" }}{{ .Service }} {{ .PrivateKeyPEM }}{{ end }}
          {{ range caRoots }}{{ .RootCertPEM }}{{ end }}
          {{ range connect "api" }}{{ .Name }} at {{ .Address }}{{ end }}
          END
      }
      config {
        command = "/bin/sh"
        args = ["-c", <<-END
          consul acl token read -self > $OUT/next-token 2>&1; mv $OUT/next-token $OUT/token
          until grep -q ' at ' secrets/mesh; do sleep 0.2; done
          cp secrets/mesh $OUT/next-mesh; mv $OUT/next-mesh $OUT/mesh
          exec sleep 600
          END
        ]
      }
    }
  }
}
