# A job that starts once another has succeeded.
#
#   nomad job run -detach sweep.nomad.hcl
#   nomad job run -detach report.nomad.hcl
#   nomad job why report

job "report" {
  type = "batch"

  after "sweep" {}

  group "report" {
    task "write" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "echo every trial succeeded"]
      }
    }
  }
}
