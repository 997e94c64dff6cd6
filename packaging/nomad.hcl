# A cluster of one machine, which only that machine can reach. Its users all have full access.
# For more machines, TLS and ACLs, replace this file as the manual's production.md says.

data_dir   = "/var/lib/nomad"
plugin_dir = "/usr/lib/nomad/plugins"
bind_addr  = "127.0.0.1"

server {
  enabled          = true
  bootstrap_expect = 1
}

client {
  enabled = true
}
