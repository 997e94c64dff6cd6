job "train" {
  type  = "batch"
  queue = "training"

  meta {
    dataset = "images"
  }

  task "train" {
    driver = "raw_exec"

    config {
      command = "/bin/echo"
      args    = ["training on ${NOMAD_META_dataset}"]
    }
  }
}
