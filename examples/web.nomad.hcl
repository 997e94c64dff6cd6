# A service in Docker, with a health check and a canary for each new version.
#
#   nomad job run web.nomad.hcl
#   nomad service info web
#   nomad job plan -var message=Bonjour web.nomad.hcl

variable "message" {
  default = "Hello"
}

job "web" {
  update {
    canary           = 1
    auto_promote     = true
    auto_revert      = true
    min_healthy_time = "5s"
  }

  group "web" {
    count = 3

    network {
      port "http" {}
    }

    service {
      name     = "web"
      provider = "nomad"
      port     = "http"

      check {
        type     = "http"
        path     = "/"
        interval = "5s"
        timeout  = "1s"
      }
    }

    task "httpd" {
      driver = "docker"

      config {
        image   = "busybox:1"
        command = "httpd"
        args    = ["-f", "-p", "${NOMAD_PORT_http}", "-h", "/local"]
        ports   = ["http"]
        init    = true
      }

      template {
        destination = "local/index.html"
        data        = "${var.message} from {{ env \"NOMAD_ALLOC_NAME\" }}\n"
      }

      resources {
        cpu    = 50
        memory = 32
      }
    }
  }
}
