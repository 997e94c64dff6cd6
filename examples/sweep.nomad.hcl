# Twenty trials, four at a time, none for longer than a minute. Each knows its
# number from NOMAD_ALLOC_INDEX. report.nomad.hcl waits for all of them.
#
#   nomad job run -wait sweep.nomad.hcl

job "sweep" {
  type = "batch"

  group "trial" {
    count            = 20
    parallelism      = 4
    max_run_duration = "1m"

    task "run" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "sleep 1; echo trial $NOMAD_ALLOC_INDEX done"]
      }

      resources {
        cpu    = 50
        memory = 32
      }
    }
  }
}
