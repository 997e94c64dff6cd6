# Four members start together, find each other over TCP and finish.
#
#   go build -o /tmp/rendezvous ./examples/gang/rendezvous
#   nomad job run examples/gang/rendezvous.nomad.hcl
#   nomad job status rendezvous

variable "program" {
  description = "Where every node has the rendezvous program."
  default     = "/tmp/rendezvous"
}

job "rendezvous" {
  type = "batch"

  gang {
    failure_grace = "5s"
    retry_pause   = "10s"
  }

  group "member" {
    count = 4

    task "main" {
      driver = "raw_exec"
      config {
        command = var.program
      }
      resources {
        cpu    = 50
        memory = 32
      }
    }
  }
}
