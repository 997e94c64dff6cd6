# Try it against "nomad agent -dev":
#
#   nomad job run -var greeting=Hi example.nomad.hcl
#   nomad alloc logs -f -job example
#   nomad job stop example

variable "greeting" {
  default = "Hello"
}

job "example" {
  # A service is kept running. A "batch" job runs until it succeeds, and a
  # "system" job runs on every node.
  type = "service"

  # A new version replaces one allocation at a time, and is rolled back if it
  # does not become healthy.
  update {
    max_parallel     = 1
    min_healthy_time = "2s"
    auto_revert      = true
  }

  # The tasks of a group run together on one node. Each copy is an allocation.
  group "clock" {
    count = 1

    # Each allocation gets a free port, which its tasks find in NOMAD_PORT_http.
    network {
      port "http" {}
    }

    # A task that ends is restarted where it is. After these attempts, the
    # allocation fails and is placed again.
    restart {
      attempts = 2
      delay    = "5s"
      interval = "10m"
      mode     = "fail"
    }

    task "tick" {
      # raw_exec runs a plain process, and is on only where an operator allows it
      # or under -dev. "exec" isolates a process, and "docker" runs an image.
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "while true; do echo $GREETING from $NOMAD_ALLOC_NAME at $(date); sleep 5; done"]
      }

      env {
        GREETING = var.greeting
      }

      resources {
        cpu    = 100 # MHz
        memory = 64  # MB
      }
    }
  }
}
