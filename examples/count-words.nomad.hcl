# A job that runs each time it is dispatched, with a payload and metadata.
#
#   nomad job run count-words.nomad.hcl
#   nomad job dispatch -wait -meta title=Hello count-words hello.nomad.hcl

job "count-words" {
  type = "batch"

  parameterized {
    payload       = "required"
    meta_required = ["title"]
  }

  group "count" {
    task "wc" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "echo \"$NOMAD_META_title: $(wc -w < $NOMAD_TASK_DIR/text) words\""]
      }

      dispatch_payload {
        file = "text"
      }
    }
  }
}
