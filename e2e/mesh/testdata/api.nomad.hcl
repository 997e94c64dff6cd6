variable "node" {}
variable "page" {}

job "api" {
  constraint {
    attribute = "${node.unique.name}"
    value     = var.node
  }

  group "api" {
    network {
      mode = "bridge"
      port "http" { to = 9001 }
    }
    update { min_healthy_time = "1ms" }
    shutdown_delay = "1ms"

    service {
      name = "api"
      port = "http"
      connect {
        sidecar_service {}
        sidecar_task {
          driver = "raw_exec"
          config {
            command = "consul"
            args    = ["connect", "proxy", "-service", "api", "-service-addr", "127.0.0.1:9001", "-listen", ":${NOMAD_PORT_connect_proxy_api}"]
          }
        }
      }
    }

    task "main" {
      driver = "raw_exec"
      config {
        command = "/bin/sh"
        args    = ["-c", "echo ${var.page} > local/index.html; exec busybox httpd -f -p 127.0.0.1:9001 -h local"]
      }
    }
  }
}
