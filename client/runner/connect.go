package runner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/connect"
	"github.com/caravan-scheduler/nomad/internal/outside/consul"
	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// eventConnect is the type of the events about a task's place in Consul's service mesh.
const eventConnect model.TaskEventType = "Connect"

const (
	// A proxy's first attempts race with the registration of its service, so only later failures are news.
	quietBootstrap = 3 * time.Second
	// bootstrapPatience is how long a run waits for its bootstrap. Then the restart policy takes over.
	bootstrapPatience = time.Minute
)

func (a *Alloc) openConsulSockets(ctx, _ context.Context) error {
	alloc := a.Spec()
	inMesh := slices.ContainsFunc(alloc.Group().Tasks, func(t *model.Task) bool { return t.Kind != "" })
	if !inMesh || a.host.Connect == nil { // its tasks will say that they lack Consul, and running ones run on
		return nil
	}
	return a.host.Connect.OpenSockets(ctx, alloc, a.Dir)
}

func (a *Alloc) closeConsulSockets(context.Context) error {
	if a.host.Connect != nil {
		a.host.Connect.CloseSockets(a.ID)
	}
	return nil
}

// meshTask returns nil for a task that is neither a proxy nor native.
func (t *task) meshTask(run *runSetup) (*connect.Task, error) {
	if run.record.Alloc.Group().ConnectService(run.spec) == nil {
		return nil, nil
	}
	if t.alloc.host.Connect == nil {
		return nil, fmt.Errorf("%w: the task is in Consul's service mesh, and this node does not use Consul", driver.ErrInvalid)
	}
	return t.alloc.host.Connect.Task(run.record.Alloc, run.spec, t.alloc.Dir, t.driver.Capabilities().Isolation), nil
}

// joinMesh waits until a proxy or native task has its token, and a proxy its bootstrap.
func (t *task) joinMesh(_, wanted context.Context, run *runSetup) error {
	member, err := t.meshTask(run)
	if member == nil {
		return err
	}
	if err := t.awaitMeshToken(wanted, member); err != nil {
		return err
	}
	if err := member.WriteSecrets(); err != nil {
		return err
	}
	addMeshEnv(run, member)
	if run.spec, err = member.WithImage(t.runEnv(run)); err != nil {
		return &startError{error: err, kind: model.EventSetupFailure, permanent: true}
	}
	if !member.Service.ConnectRole().IsProxy() {
		return nil
	}
	return t.awaitBootstrap(wanted, member)
}

// rejoinMesh gives the templates of a running task the variables that they had.
func (t *task) rejoinMesh(_, _ context.Context, run *runSetup) error {
	member, err := t.meshTask(run)
	if member != nil {
		member.RecallToken()
		addMeshEnv(run, member)
	}
	return err
}

func addMeshEnv(run *runSetup, member *connect.Task) {
	env := member.Env()
	maps.Copy(run.defaults, env)
	if env["CONSUL_HTTP_TOKEN"] != "" { // the token that the task has for its templates cannot act as the service
		delete(run.env, "CONSUL_HTTP_TOKEN")
	}
}

// awaitMeshToken logs in with the service's identity if it has one, and otherwise asks the servers.
func (t *task) awaitMeshToken(wanted context.Context, member *connect.Task) error {
	logsIn := member.Service.Identity != nil
	if !logsIn {
		member.RecallToken()
		if member.Token != "" || !member.NeedsToken() {
			return nil
		}
	}
	for retry := new(pace.Backoff); ; {
		var err error
		if logsIn {
			member.Token, err = t.alloc.consulToken(wanted, consulHolder{service: member.Service.Name}, "")
		} else {
			member.Token, err = t.issuedMeshToken(wanted)
		}
		if err == nil || nodeproto.Refused(err) || consul.Refused(err) {
			return err
		}
		if !retry.Failing() && wanted.Err() == nil {
			t.tell(eventConnect, "Waiting for a Consul token: "+err.Error())
		}
		if !retry.Wait(wanted) {
			return err
		}
	}
}

func (t *task) issuedMeshToken(ctx context.Context) (string, error) {
	reply, err := nodeproto.IssueConnectToken.Call(ctx, t.alloc.host.Servers, &nodeproto.TaskQuery{AllocID: t.alloc.ID, Task: t.name})
	if err != nil {
		return "", fmt.Errorf("getting a Consul token from the servers: %w", err)
	}
	return reply.Token, nil
}

func (t *task) awaitBootstrap(wanted context.Context, member *connect.Task) error {
	began, told := time.Now(), false
	for retry := new(pace.Backoff); ; {
		err := member.WriteBootstrap(wanted)
		switch waited := time.Since(began); {
		case err == nil, errors.Is(err, driver.ErrInvalid), wanted.Err() != nil:
			return err
		case member.HasBootstrap():
			// Consul may be away. Or the group's services are off its list until this very task has restarted.
			return nil
		case waited > bootstrapPatience:
			return fmt.Errorf(`making the proxy's bootstrap ("nomad alloc checks" says if Consul has refused its service): %w`, err)
		case waited > quietBootstrap && !told:
			t.tell(eventConnect, "Waiting for the proxy's bootstrap: "+err.Error())
			told = true
		}
		retry.Wait(wanted)
	}
}
