package agent

import (
	"errors"
	"fmt"
	"strings"

	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/internal/format/hclfile"
	"github.com/caravan-scheduler/nomad/internal/outside/autojoin"
)

// A flag is another way to write a setting. One whose help has no `value` is a switch.
var settingFlags = []struct{ name, setting, help string }{
	{"node", "name", "The agent's `name`, by default the host's."},
	{"region", "region", "The agent's `region`."},
	{"dc", "datacenter", "The agent's `datacenter`."},
	{"bind", "bind_addr", "The `address` to listen on."},
	{"data-dir", "data_dir", "The `folder` for all state."},
	{"plugin-dir", "plugin_dir", "The `folder` of plugins."},
	{"log-level", "log_level", "The least `level` to log: trace, debug, info, warn or error."},
	{"log-json", "log_json", "Log in JSON."},
	{"log-include-location", "log_include_location", "Log the source line of each message."},
	{"acl-enabled", "acl.enabled", "Require ACL tokens."},
	{"acl-replication-token", "acl.replication_token", "The `secret` with which to copy ACLs from the authoritative region."},

	{"server", "server.enabled", "Be a server."},
	{"bootstrap-expect", "server.bootstrap_expect", "The `number` of servers that form a new cluster."},
	{"encrypt", "server.encrypt", "The gossip `key`."},
	{"rejoin", "server.rejoin_after_leave", "Rejoin the cluster even after leaving it."},
	{"retry-interval", "server.server_join.retry_interval", "The `duration` between attempts to join."},
	{"retry-max", "server.server_join.retry_max", "Exit after this `number` of failed attempts to join."},
	{"raft-protocol", "server.raft_protocol", "No effect: the `version` is always 3."},

	{"client", "client.enabled", "Run tasks."},
	{"state-dir", "client.state_dir", "The `folder` for the client's state."},
	{"alloc-dir", "client.alloc_dir", "The `folder` for allocations."},
	{"node-class", "client.node_class", "The node's `class`."},
	{"node-pool", "client.node_pool", "The node's `pool`."},
	{"network-interface", "client.network_interface", "The `interface` whose address tasks get."},
	{"network-speed", "client.network_speed", "Its speed in `Mbit/s`."},
}

// The flags of Nomad for Consul and Vault stand for settings in those blocks.
var serviceFlags = map[string]struct{ values, switches string }{
	"consul": {
		values: `address auth ca-file cert-file key-file token grpc-address grpc-ca-file client-service-name client-http-check-name
			server-service-name server-http-check-name server-serf-check-name server-rpc-check-name`,
		switches: `auto-advertise checks-use-advertise client-auto-join server-auto-join ssl verify-ssl`,
	},
	"vault": {
		values:   `address token create-from-role ca-file ca-path cert-file key-file tls-server-name`,
		switches: `enabled allow-unauthenticated tls-skip-verify`,
	},
}

// declareFlags returns what gives the sources once the flags are parsed.
func declareFlags(f *cli.Flags) func() sources {
	var s sources
	f.BoolVar(&s.dev, "dev", false, "Be a server and a client on loopback, and keep nothing after exiting.")
	f.BoolVar(&s.devConnect, "dev-connect", false, "Like -dev, for the service mesh of the Consul on this machine. It needs root.")
	paths := f.Strings("config", "A `file` of HCL or JSON, or a folder of them.")
	declare := func(name, path, help string) {
		set := func(value string) error {
			s.flags = append(s.flags, setting(value, strings.Split(path, ".")...))
			return nil
		}
		if strings.Contains(help, "`") {
			f.Func(name, help, set)
		} else {
			f.BoolFunc(name, help, set)
		}
	}
	for _, flag := range settingFlags {
		declare(flag.name, flag.setting, flag.help)
	}
	for service, flags := range serviceFlags {
		for names, help := range map[string]string{flags.values: "Sets this `value` in the %s block.", flags.switches: "Turns this on in the %s block."} {
			for name := range strings.FieldsSeq(names) {
				declare(service+"-"+name, service+"."+strings.ReplaceAll(name, "-", "_"), fmt.Sprintf(help, service))
			}
		}
	}
	f.Func("servers", "The RPC `addresses` of servers, with commas between them.", func(list string) error {
		entries := strings.Split(list, ",")
		if autojoin.IsQuery(list) { // a comma may be part of a pattern or a secret
			entries = []string{list}
		}
		s.flags = append(s.flags, setting(entries, "client", "servers"))
		return nil
	})
	f.Func("meta", "A `key=value` of the node's metadata. May be repeated.", func(pair string) error {
		key, value, ok := strings.Cut(pair, "=")
		if !ok || key == "" {
			return errors.New("want key=value")
		}
		s.flags = append(s.flags, setting(value, "client", "meta", key))
		return nil
	})
	join := f.Strings("join", "The same as -retry-join, for an `address`.")
	retryJoin := f.Strings("retry-join", "The `address` of a server to join: gossip on a server, RPC on a client.")
	return func() sources {
		s.paths, s.join = *paths, append(*join, *retryJoin...)
		return s
	}
}

// setting returns what a file would hold to set the value at path.
func setting(value any, path ...string) hclfile.Item {
	if len(path) == 1 {
		return hclfile.Item{Key: path[0], Value: value}
	}
	return hclfile.Item{Key: path[0], Value: hclfile.Body{setting(value, path[1:]...)}, Block: true}
}
