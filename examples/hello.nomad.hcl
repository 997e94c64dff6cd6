# The smallest useful job: run a command once.
#
#   nomad job run -wait -var name=you hello.nomad.hcl
#   nomad alloc logs -job hello

variable "name" {
  default = "world"
}

job "hello" {
  type = "batch"

  group "greeter" {
    task "greet" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "echo \"Hello, $NAME! This is $NOMAD_ALLOC_NAME, running as process $$ on $NODE.\""]
      }

      env {
        NAME = var.name
        NODE = "${node.unique.name}"
      }

      resources {
        cpu    = 50
        memory = 32
      }
    }
  }
}
