# Sets every key that Caravan supports, in the syntax that HCL 1 and HCL 2 share.
job "everything" {
  id                 = "everything"
  name               = "Everything"
  region             = "eu"
  namespace          = "team"
  type               = "batch"
  priority           = 70
  all_at_once        = true
  datacenters        = ["dc1", "dc2"]
  node_pool          = "gpu"
  consul_token       = "consul-secret"
  vault_token        = "vault-secret"
  queue              = "research"
  priority_class     = "urgent"
  max_execution_time = "48h"

  meta {
    owner = "ml"
  }
  after "prepare" {
    condition = "end"
  }
  periodic {
    enabled          = false
    cron             = "@daily"
    crons            = ["@hourly"]
    prohibit_overlap = true
    time_zone        = "Europe/Paris"
  }
  parameterized {
    payload       = "required"
    meta_required = ["a"]
    meta_optional = ["b"]
  }
  constraint {
    attribute = "${attr.kernel.name}"
    operator  = "!="
    value     = "windows"
  }
  affinity {
    attribute = "${meta.rack}"
    regexp    = "r[12]"
    weight    = -30
  }
  spread {
    attribute = "${node.datacenter}"
    weight    = 80
    target "dc1" {
      percent = 60
    }
  }
  toleration {
    key      = "spot"
    operator = "Equal"
    value    = "yes"
    effect   = "NoSchedule"
  }
  update {
    stagger           = "10s"
    max_parallel      = 2
    health_check      = "task_states"
    min_healthy_time  = "1s"
    healthy_deadline  = "1m"
    progress_deadline = "2m"
    canary            = 1
    auto_revert       = true
    auto_promote      = true
  }
  reschedule {
    attempts       = 0
    interval       = "1h"
    delay          = "10s"
    delay_function = "fibonacci"
    max_delay      = "5m"
    unlimited      = false
  }
  migrate {
    max_parallel     = 3
    health_check     = "task_states"
    min_healthy_time = "2s"
    healthy_deadline = "3m"
  }

  group "work" {
    count                        = 4
    min_count                    = 2
    parallelism                  = 3
    max_run_duration             = "12h"
    shutdown_delay               = "1s"
    max_client_disconnect        = "1h"
    stop_after_client_disconnect = "2h"

    restart {
      interval         = "10m"
      attempts         = 1
      delay            = "5s"
      mode             = "delay"
      render_templates = true
    }
    ephemeral_disk {
      sticky  = true
      migrate = true
      size    = 500
    }
    volume "data" {
      type      = "host"
      source    = "datasets"
      read_only = true
      per_alloc = true
    }
    scaling {
      min     = 1
      max     = 8
      enabled = false
      type    = "horizontal"
      policy {
        check "load" {
          target = 0.7
        }
      }
    }
    network {
      mode     = "bridge"
      hostname = "worker"
      port "http" {
        to           = 8080
        host_network = "public"
      }
      port "ssh" {
        static = 2222
      }
      dns {
        servers  = ["192.0.2.1"]
        searches = ["example"]
        options  = ["ndots:2"]
      }
    }
    service {
      name                = "${JOB}-web"
      port                = "http"
      provider            = "consul"
      task                = "main"
      tags                = ["a"]
      canary_tags         = ["b"]
      enable_tag_override = true
      address_mode        = "auto"
      address             = "192.0.2.2"
      on_update           = "ignore"
      canary_meta {
        a = "b"
      }
      tagged_addresses {
        wan = "192.0.2.3"
      }
      check_restart {
        limit           = 3
        grace           = "10s"
        ignore_warnings = true
      }
      check {
        name                     = "alive"
        type                     = "http"
        command                  = "probe"
        args                     = ["-q"]
        path                     = "/health"
        protocol                 = "https"
        port                     = "http"
        address_mode             = "host"
        interval                 = "5s"
        timeout                  = "2s"
        initial_status           = "passing"
        tls_server_name          = "web"
        tls_skip_verify          = true
        method                   = "POST"
        body                     = "ping"
        grpc_service             = "health"
        grpc_use_tls             = true
        task                     = "main"
        success_before_passing   = 2
        failures_before_critical = 3
        on_update                = "ignore_warnings"
        header {
          Accept = ["text/plain"]
        }
      }
    }

    task "main" {
      driver         = "docker"
      user           = "nobody"
      leader         = true
      kill_timeout   = "20s"
      kill_signal    = "SIGINT"
      shutdown_delay = "3s"

      config {
        image    = "train:1"
        ports    = ["http"]
        shm_size = 1073741824
        labels   = { team = "ml" }
        mount {
          type   = "tmpfs"
          target = "/scratch"
        }
      }
      env {
        PORT = "${NOMAD_PORT_http}"
      }
      lifecycle {
        hook    = "prestart"
        sidecar = true
      }
      resources {
        cpu        = 500
        cores      = 2
        memory     = 256
        memory_max = 512
        device "nvidia/gpu" {
          count = 2
        }
      }
      logs {
        max_files     = 2
        max_file_size = 3
        disabled      = true
      }
      identity {
        env  = true
        file = true
      }
      dispatch_payload {
        file = "input"
      }
      volume_mount {
        volume           = "data"
        destination      = "/data"
        read_only        = true
        propagation_mode = "host-to-task"
      }
      artifact {
        source      = "https://example.com/model.bin"
        destination = "local/model"
        mode        = "file"
        options {
          checksum = "md5:00"
        }
        headers {
          Accept = "*/*"
        }
      }
      template {
        source               = "local/in"
        data                 = <<EOT
line one
line two
EOT
        destination          = "local/out"
        change_mode          = "script"
        change_signal        = "SIGUSR1"
        splay                = "1s"
        perms                = "600"
        uid                  = 0
        gid                  = 10
        left_delimiter       = "[["
        right_delimiter      = "]]"
        env                  = true
        error_on_missing_key = true
        wait {
          min = "1s"
          max = "4s"
        }
        change_script {
          command       = "reload"
          args          = ["now"]
          timeout       = "9s"
          fail_on_error = true
        }
      }
    }
  }
}
