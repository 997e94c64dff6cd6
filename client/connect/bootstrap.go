package connect

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/services"
	"github.com/caravan-scheduler/nomad/internal/machine/runas"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// Envoy's bootstrap comes from "consul connect envoy". Only Consul's own program knows the version of
// Envoy's API that its agent speaks, and all the keys of a proxy's config that go into the file.

// A job can give the bootstrap a template of its own, so the program's time and output are bounded.
const (
	bootstrapTimeout  = 30 * time.Second
	maxBootstrapBytes = 1 << 20
)

// envoyAddress is where Envoy serves its admin interface, or says that it is ready.
type envoyAddress struct {
	host string
	port int
	// socket, a name within the allocation's folder, replaces the port on the host's network. There the
	// port might be taken, and every account of the node could read the task's token from it.
	socket string
}

func (a envoyAddress) hostPort() string { return net.JoinHostPort(a.host, strconv.Itoa(a.port)) }

func (a envoyAddress) seenBy(t *Task) string {
	if a.socket != "" {
		return "unix://" + t.socketPath(a.socket)
	}
	return a.hostPort()
}

// envoyAddresses gives each of a group's proxies its own ports. The admin interface is not on
// 127.0.0.1, so that no service's port can lead the mesh to it.
func (t *Task) envoyAddresses() (admin, ready envoyAddress) {
	group := t.alloc.Group()
	position := slices.IndexFunc(group.Tasks, func(task *model.Task) bool { return task.Name == t.spec.Name })
	admin, ready = envoyAddress{host: "127.0.0.2", port: 19000 + position}, envoyAddress{host: "127.0.0.1", port: 19100 + position}
	if onHostNetwork(group) {
		admin.socket, ready.socket = t.secret("envoy_admin.sock"), t.secret("envoy_ready.sock")
	}
	return admin, ready
}

// HasBootstrap reports whether an earlier run of the task left its bootstrap.
func (t *Task) HasBootstrap() bool {
	_, err := t.dir.As(runas.Of(t.alloc)).ReadFile(t.secret(model.EnvoyBootstrap), maxBootstrapBytes)
	return err == nil
}

// WriteBootstrap makes one attempt. It fails until Consul has the proxy's registration. An error
// that wraps [driver.ErrInvalid] is not worth another.
func (t *Task) WriteBootstrap(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, bootstrapTimeout)
	defer cancel()
	var output, complaint boundedBuffer
	cmd := exec.CommandContext(ctx, "consul", t.bootstrapArgs()...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = t.bootstrapEnv(), &output, &complaint, time.Second
	if err := cmd.Run(); errors.Is(err, exec.ErrNotFound) {
		return fmt.Errorf("%w: the program consul, which writes a proxy's bootstrap, is not on the agent's PATH", driver.ErrInvalid)
	} else if err != nil {
		said := strings.Join(strings.Fields(complaint.text.String()), " ")
		if t.Token != "" {
			said = strings.ReplaceAll(said, t.Token, "<token>")
		}
		return fmt.Errorf("consul connect envoy: %w: %.500s", err, said)
	}
	bootstrap, err := t.moveToSockets(output.text.Bytes())
	if err != nil {
		return fmt.Errorf("%w: the bootstrap from Consul is not JSON: %w", driver.ErrInvalid, err)
	}
	return t.writeSecret(model.EnvoyBootstrap, bootstrap)
}

func (t *Task) bootstrapArgs() []string {
	admin, ready := t.envoyAddresses()
	args := []string{
		"connect", "envoy", "-bootstrap", "-proxy-id", services.ProxyID(t.alloc, t.Service),
		"-grpc-addr", "unix://" + t.socketPath(filepath.Join(socketFolder, grpcSocket)),
		"-admin-bind", admin.hostPort(), "-address", ready.hostPort(),
	}
	if role := t.Service.ConnectRole(); role != model.ConnectSidecar {
		args = append(args, "-gateway", strings.TrimPrefix(string(role), "connect-"))
	}
	return args
}

// bootstrapEnv has nothing of the agent's own environment, which may hold its token. The task's
// token is here and not among the arguments, which every account of the node can read.
func (t *Task) bootstrapEnv() (env []string) {
	access := t.node.consul
	for name, value := range map[string]string{
		"PATH":               os.Getenv("PATH"),
		api.HTTPAddrEnvName:  access.HTTP,
		api.HTTPTokenEnvName: t.Token, api.HTTPAuthEnvName: access.Auth, api.HTTPNamespaceEnvName: t.consulNamespace(),
		api.HTTPSSLEnvName: strconv.FormatBool(access.SSL), api.HTTPSSLVerifyEnvName: strconv.FormatBool(!access.TLS.InsecureSkipVerify),
		api.HTTPCAFile: access.TLS.CAFile, api.HTTPCAPath: access.TLS.CAPath, api.HTTPTLSServerName: access.TLS.Address,
		api.HTTPClientCert: access.TLS.CertFile, api.HTTPClientKey: access.TLS.KeyFile, api.GRPCCAFileEnvName: access.GRPCCAFile,
	} {
		if value != "" {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// moveToSockets replaces the addresses that have a socket, wherever the bootstrap names them. Consul's program takes only ports.
func (t *Task) moveToSockets(bootstrap []byte) ([]byte, error) {
	admin, ready := t.envoyAddresses()
	if admin.socket == "" {
		return bootstrap, nil
	}
	var document any
	decoder := json.NewDecoder(bytes.NewReader(bootstrap))
	decoder.UseNumber()
	if err := decoder.Decode(&document); err != nil {
		return nil, err
	}
	// In older releases, Consul's listeners for metrics and readiness look for the admin interface on 127.0.0.1.
	assumed := envoyAddress{host: "127.0.0.1", port: admin.port}
	replaceAddresses(document, map[string]string{
		admin.hostPort(): t.socketPath(admin.socket), assumed.hostPort(): t.socketPath(admin.socket), ready.hostPort(): t.socketPath(ready.socket),
	})
	return json.MarshalIndent(document, "", "  ")
}

// replaceAddresses turns each of Envoy's addresses that paths has into that of a Unix socket.
func replaceAddresses(document any, paths map[string]string) {
	switch document := document.(type) {
	case []any:
		for _, element := range document {
			replaceAddresses(element, paths)
		}
	case map[string]any:
		address, _ := document["socket_address"].(map[string]any)
		if path, found := paths[fmt.Sprint(address["address"], ":", address["port_value"])]; found {
			delete(document, "socket_address")
			document["pipe"] = map[string]any{"path": path}
		}
		for _, value := range document {
			replaceAddresses(value, paths)
		}
	}
}

// boundedBuffer fails the write that would take it past the largest bootstrap.
type boundedBuffer struct{ text bytes.Buffer }

func (b *boundedBuffer) Write(data []byte) (int, error) {
	if b.text.Len()+len(data) > maxBootstrapBytes {
		return 0, fmt.Errorf("its output is larger than %d bytes", maxBootstrapBytes)
	}
	return b.text.Write(data)
}
