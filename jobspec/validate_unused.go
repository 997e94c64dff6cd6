package jobspec

import (
	"cmp"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
)

// noEffect warns of a key that is set where nothing reads it. Nomad takes such
// keys in silence, so refusing them would break files that work there.
func (r *report) noEffect(set bool, key, where string) {
	if set {
		r.warn("%s has no effect %s", key, where)
	}
}

// unused warns of the keys of a job that nothing reads.
func (r *report) unused(job *model.Job) {
	r.noEffect(job.AllAtOnce && job.Gang == nil, "all_at_once", "in Caravan, whose plans for a job always commit whole; to start all members or none, add a gang block")
	r.noEffect(job.ConsulToken != "", "consul_token", "in Caravan, where a job logs in to Consul with its identity, or uses its node's token")
	for _, path := range marked(job, obsolete) {
		r.warn("%s is obsolete and has no effect; remove it", path)
	}
}

func (r *report) unusedInTemplate(t *model.Template) {
	r.noEffect(t.ChangeMode != "signal" && t.ChangeSignal != "", "change_signal", `without change_mode = "signal"`)
	r.noEffect(t.ChangeMode != "script" && t.ChangeScript != nil, "change_script", `without change_mode = "script"`)
}

func (r *report) unusedInCheck(s *model.Service, c *model.ServiceCheck) {
	only := func(kind string, set bool, key string) {
		r.noEffect(set && c.Type != kind, key, "unless the check's type is "+kind)
	}
	only("script", c.Command != "", "command")
	only("script", len(c.Args) > 0, "args")
	only("http", c.Path != "" && !c.Expose, "path")
	only("http", c.Protocol != "" && !c.Expose, "protocol")
	only("http", c.Method != "", "method")
	only("http", c.Body != "", "body")
	only("http", len(c.Header) > 0, "header")
	only("grpc", c.GRPCService != "", "grpc_service")
	only("grpc", c.GRPCUseTLS, "grpc_use_tls")
	r.noEffect(c.Type == "script" && c.PortLabel != "", "port", "in a script check")
	r.noEffect(c.Protocol != "https" && !c.GRPCUseTLS && c.TLSServerName != "", "tls_server_name", "in a check without TLS")
	r.noEffect(s.Provider == model.ProviderNomad && model.Value(c.CheckRestart).IgnoreWarnings,
		"ignore_warnings", `with provider = "nomad", whose checks pass or fail`)
}

func (r *report) unusedInDocker(config *DockerConfig) {
	auth, logging := model.Value(config.Auth), model.Value(config.Logging)
	r.noEffect(auth.Email != "", "auth.email", "since no registry reads it")
	r.noEffect(auth.ServerAddress != "" && auth.Username+auth.Password == "", "auth.server_address", "without a username or password")
	r.noEffect(logging.Type != "" && logging.Driver != "" && logging.Driver != logging.Type, "logging.driver", "beside logging.type")
	for _, m := range slices.Concat(config.Mount, config.Mounts) {
		only := func(kind string, set bool, key string) {
			r.noEffect(set && cmp.Or(m.Type, "volume") != kind, key, "unless the mount's type is "+kind)
		}
		var unset DockerMount
		only("bind", m.BindOptions != unset.BindOptions, "bind_options")
		only("volume", !Equal(&m.VolumeOptions, &unset.VolumeOptions), "volume_options")
		only("tmpfs", m.TmpfsOptions != unset.TmpfsOptions, "tmpfs_options")
	}
}
