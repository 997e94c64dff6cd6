# Three members are more than research owns, so it borrows from prod.
job "train" {
  type  = "batch"
  queue = "research"

  group "worker" {
    count = 3

    task "main" {
      driver = "raw_exec"

      config {
        command = "/bin/sleep"
        args    = ["3600"]
      }

      resources {
        cpu    = 100
        memory = 16
      }
    }
  }
}
