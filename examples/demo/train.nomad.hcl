# A gang that pretends to train, with two GPUs for each member.

variable "members" {
  type = number
}

variable "name" {}

job "train" {
  id        = var.name
  name      = var.name
  type      = "batch"
  namespace = "research"
  queue     = "research"

  gang {}

  group "worker" {
    count = var.members

    topology { preferred = "rack" }

    task "train" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "step=0; while :; do step=$((step + 1)); echo \"rank $NOMAD_RANK of $NOMAD_WORLD_SIZE: step $step on $FAKE_VISIBLE_DEVICES\"; sleep 2; done"]
      }

      resources {
        cpu    = 1000
        memory = 2048
        device "fake/gpu" { count = 2 }
      }
    }
  }
}
