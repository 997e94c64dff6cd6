job "sidecars" {
  group "both" {
    network {
      mode = "bridge"
      port "metrics" { to = -1 }
    }
    service {
      name = "${NOMAD_JOB_NAME}-api"
      port = "9001"
      check {
        type     = "http"
        path     = "/health"
        expose   = true
        interval = "10s"
        timeout  = "2s"
      }
      connect {
        sidecar_service {
          proxy {
            expose {
              path {
                path            = "/metrics"
                protocol        = "http"
                local_path_port = 9001
                listener_port   = "metrics"
              }
            }
          }
        }
      }
    }
    service {
      name = "admin"
      port = "9002"
      connect {
        sidecar_service { port = "mesh" }
        sidecar_task {
          user         = "nobody"
          kill_timeout = "20s"
          kill_signal  = "SIGTERM"
          config { args = ["-c", "${NOMAD_SECRETS_DIR}/envoy_bootstrap.json"] }
          env { A = "b" }
          meta { c = "d" }
        }
      }
    }
    task "main" {
      driver = "docker"
      config { image = "app" }
    }
  }
}
