# A service that pretends to serve a model, with one GPU for each replica.

job "serve" {
  namespace = "product"
  queue     = "product"

  group "model" {
    count = 3

    update { min_healthy_time = "1s" }

    task "serve" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "while :; do echo \"$(date +%T) answered a request\"; sleep 3; done"]
      }

      resources {
        cpu    = 500
        memory = 1024
        device "fake/gpu" {}
      }
    }
  }
}
