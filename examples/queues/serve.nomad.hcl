# This needs all that prod owns, so prod takes back what it lent.
job "serve" {
  type  = "service"
  queue = "prod"

  group "server" {
    count = 2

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
