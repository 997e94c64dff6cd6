# PyTorch on four nodes of one rack, eight GPUs each. Nodes need the meta key "rack".
#
#   nomad job run -var image=IMAGE examples/gang/torchrun.nomad.hcl

variable "image" {
  description = "An image with PyTorch and /workspace/train.py, which resumes from its last checkpoint."
  type        = string
}

job "torchrun" {
  type = "batch"

  gang {
    leader_port         = "rendezvous"
    warmup_grace        = "20m" # time to pull the image
    retry_limit         = 3
    terminal_exit_codes = [2] # torchrun's own usage errors
  }

  group "worker" {
    count            = 4
    max_run_duration = "12h"

    topology {
      required = "rack"
    }

    network {
      port "rendezvous" {}
    }

    task "train" {
      driver       = "docker"
      kill_timeout = "30s" # time to write a checkpoint

      config {
        image        = var.image
        network_mode = "host"
        shm_size     = 17179869184
        command      = "torchrun"
        args = [
          "--nnodes=${NOMAD_WORLD_SIZE}",
          "--node-rank=${NOMAD_RANK}",
          "--master-addr=${NOMAD_LEADER_ADDR}",
          "--master-port=${NOMAD_LEADER_PORT}",
          "--nproc-per-node=8",
          "/workspace/train.py",
        ]
      }

      resources {
        cpu    = 64000
        memory = 524288

        device "nvidia/gpu" {
          count = 8
        }
      }
    }
  }
}
