# A job that runs on a schedule, and never twice at once.
#
#   nomad job run nightly.nomad.hcl
#   nomad job periodic force -wait nightly

job "nightly" {
  type = "batch"

  periodic {
    cron             = "30 2 * * *"
    time_zone        = "Europe/Berlin"
    prohibit_overlap = true
  }

  group "report" {
    task "disks" {
      driver = "raw_exec"

      config {
        command = "df"
        args    = ["-h", "/"]
      }
    }
  }
}
