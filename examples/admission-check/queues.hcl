variable "folder" { default = "/tmp/datasets" }

admission_check "dataset" {
  controller = "examples/admission-check"
  parameters = { folder = var.folder }
}

flavor "default" {}

queue "training" {
  quota "default" {
    resource "cpu" { nominal = 1000 }
  }

  admission_check "dataset" {}
}
