package connect

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/allocdir"
	"github.com/caravan-scheduler/nomad/client/services"
	"github.com/caravan-scheduler/nomad/client/taskenv"
	"github.com/caravan-scheduler/nomad/internal/machine/runas"
	"github.com/caravan-scheduler/nomad/internal/outside/consul"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

const (
	envoyVersionVariable = "NOMAD_envoy_version"
	envoyImage           = "docker.io/envoyproxy/envoy:v${" + envoyVersionVariable + "}"
)

// DefaultMeta is the node metadata that the default proxy task reads, unless the operator sets its own.
var DefaultMeta = map[string]string{
	"connect.sidecar_image": envoyImage, "connect.gateway_image": envoyImage,
	"connect.log_level": "info", "connect.proxy_concurrency": "1",
}

const (
	tokenFile     = "si_token"
	maxTokenBytes = 4096
	// maxSocketPath is all that a Unix socket's address holds.
	maxSocketPath = 107
)

// Task is a proxy or native task of an allocation on this node.
type Task struct {
	node      *Node
	alloc     *model.Allocation
	spec      *model.Task
	dir       allocdir.Dir
	isolation driver.Isolation

	// Service is the one that the task joins to the mesh.
	Service *model.Service
	// Token is the task's own, and empty while Consul has no ACLs.
	Token string
}

// Task returns the part in the mesh of a task whose kind names one of its group's services.
func (n *Node) Task(alloc *model.Allocation, spec *model.Task, dir allocdir.Dir, isolation driver.Isolation) *Task {
	return &Task{node: n, alloc: alloc, spec: spec, dir: dir, isolation: isolation, Service: alloc.Group().ConnectService(spec)}
}

// NeedsToken reports whether Consul has ACLs.
func (t *Task) NeedsToken() bool { return t.node.node().Attributes[consul.AttrACLs] == "true" }

// RecallToken takes up the token of an earlier run, if there was one.
func (t *Task) RecallToken() {
	token, _ := t.dir.As(runas.Of(t.alloc)).ReadFile(t.secret(tokenFile), maxTokenBytes) // without the file, another is asked for
	t.Token = string(token)
}

// secret returns the name of one of the task's secret files within the allocation's folder.
func (t *Task) secret(name string) string { return filepath.Join(t.spec.Name, allocdir.Secrets, name) }

// writeSecret leaves the file readable, since Envoy's image changes its user. The allocation's folder keeps others out.
func (t *Task) writeSecret(name string, data []byte) error {
	return t.dir.WriteFile(t.secret(name), data, 0o644, allocdir.Agent)
}

// seen returns the path by which the task knows something in the allocation's folder.
func (t *Task) seen(name string) string {
	if t.isolation == driver.IsolationNone {
		return t.dir.Path(name)
	}
	return "/" + strings.TrimPrefix(name, t.spec.Name+"/")
}

// socketPath is seen for a socket. One that would be too long is given from the task's folder, where it starts.
func (t *Task) socketPath(name string) string {
	if path := t.seen(name); len(path) <= maxSocketPath {
		return path
	}
	if own, found := strings.CutPrefix(name, t.spec.Name+"/"); found {
		return own
	}
	return "../" + name
}

// sharedTLS returns the agent's files that the task gets copies of, by the variable that names each.
func (t *Task) sharedTLS() map[string]tlsFile {
	access := t.node.consul
	if !access.SSL || !access.ShareSSL || !callsAPI(t.Service, t.spec) {
		return nil
	}
	if t.alloc.Job.Confined() { // the certificate is the agent's, and not the owner's to use
		access.TLS.CertFile, access.TLS.KeyFile = "", ""
	}
	files := map[string]tlsFile{
		api.HTTPCAFile:     {access.TLS.CAFile, "consul_ca_file.pem"},
		api.HTTPClientCert: {access.TLS.CertFile, "consul_cert_file.pem"},
		api.HTTPClientKey:  {access.TLS.KeyFile, "consul_key_file.pem"},
	}
	maps.DeleteFunc(files, func(_ string, file tlsFile) bool { return file.source == "" })
	return files
}

type tlsFile struct{ source, name string }

// WriteSecrets puts the task's token in its secrets folder, with what it needs for TLS.
func (t *Task) WriteSecrets() error {
	for _, file := range t.sharedTLS() {
		data, err := os.ReadFile(file.source)
		if err == nil {
			err = t.writeSecret(file.name, data)
		}
		if err != nil {
			return fmt.Errorf("sharing the agent's files for Consul's TLS: %w", err)
		}
	}
	if t.Token == "" {
		return nil
	}
	return t.writeSecret(tokenFile, []byte(t.Token))
}

// Env returns the task's variables, which its job may override. Most are those that Consul's own programs and libraries read.
func (t *Task) Env() map[string]string {
	env, access := map[string]string{}, t.node.consul
	if t.Service.ConnectRole().IsProxy() {
		name := taskenv.CleanName(t.Service.Name)
		admin, ready := t.envoyAddresses()
		env["NOMAD_ENVOY_ADMIN_ADDR_"+name], env["NOMAD_ENVOY_READY_ADDR_"+name] = admin.seenBy(t), ready.seenBy(t)
		env[envoyVersionVariable] = t.node.node().Attributes[consul.AttrEnvoy]
		env["NOMAD_CONNECT_PROXY_ID"] = services.ProxyID(t.alloc, t.Service)
	}
	if callsAPI(t.Service, t.spec) {
		env[api.HTTPAddrEnvName], env[api.HTTPTokenEnvName] = access.HTTP, t.Token
		env[api.HTTPNamespaceEnvName] = t.consulNamespace()
		env[api.HTTPSSLEnvName], env[api.HTTPSSLVerifyEnvName] = strconv.FormatBool(access.SSL), strconv.FormatBool(!access.TLS.InsecureSkipVerify)
		if !onHostNetwork(t.alloc.Group()) {
			env[api.HTTPAddrEnvName] = "unix://" + t.socketPath(filepath.Join(socketFolder, httpSocket))
			env[api.HTTPTLSServerName] = cmp.Or(access.TLS.Address, access.Host())
		}
	}
	for variable, file := range t.sharedTLS() {
		env[variable] = t.seen(t.secret(file.name))
	}
	maps.DeleteFunc(env, func(_, value string) bool { return value == "" })
	return env
}

func (t *Task) consulNamespace() string {
	return cmp.Or(t.alloc.Group().ConsulNamespace(""), t.node.consul.Namespace)
}

// WithImage returns the task with its image as the node's metadata names it. That name has a
// variable of its own, which the usual single round of expansion would leave in.
func (t *Task) WithImage(env *taskenv.Env) (*model.Task, error) {
	image, named := t.spec.Config["image"].(string)
	if !named || !t.Service.ConnectRole().IsProxy() {
		return t.spec, nil
	}
	image = env.Expand(env.Expand(image))
	if strings.Contains(image, envoyVersionVariable) {
		return nil, errors.New("this node's Consul does not say which Envoy it supports; name an image in the node's meta connect.sidecar_image and connect.gateway_image")
	}
	spec := *t.spec
	spec.Config = maps.Clone(spec.Config)
	spec.Config["image"] = image
	return &spec, nil
}
