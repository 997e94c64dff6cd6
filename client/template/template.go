// Package template renders a task's templates, which are written in consul-template's
// language, and renders them again when a service, variable, key or secret that they read changes.
//
// Invariants:
//   - A file is replaced whole, and only when its own inputs and its content have changed.
//   - Templates read and write only within their allocation's folder.
//   - While the servers, Consul or Vault cannot be reached, files stay as they are.
package template

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"strconv"
	"strings"
	"sync"
	"text/template"
	"time"

	"github.com/hashicorp/go-envparse"
	"golang.org/x/sync/errgroup"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/allocdir"
	"github.com/caravan-scheduler/nomad/client/taskenv"
	"github.com/caravan-scheduler/nomad/client/vault"
	"github.com/caravan-scheduler/nomad/internal/format/templatelang"
	"github.com/caravan-scheduler/nomad/internal/machine/runas"
	"github.com/caravan-scheduler/nomad/internal/outside/consul"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
)

// maxBytes bounds a template, a file that it reads, and its result.
const maxBytes = 16 << 20

// Policy is what the operator allows templates.
type Policy struct {
	FunctionDenylist []string `hcl:"function_denylist,optional"`
	// DisableFileSandbox lets templates read absolute paths outside their allocation's folder.
	DisableFileSandbox bool `hcl:"disable_file_sandbox,optional"`
}

// Config describes one task's templates.
type Config struct {
	Templates                []*model.Template
	Dir                      allocdir.Dir
	AllocID, Task, Namespace string
	Servers                  *nodeproto.Client
	Policy                   Policy
	// Owner has the files of templates that name neither a uid nor a gid.
	Owner allocdir.Owner
	// Account reads and writes the files that templates name.
	Account runas.Account
	// Consul is nil unless the node has it, and Vault unless the task has a token.
	Consul          *consul.Client
	ConsulNamespace string
	// ConsulToken is empty for a task that uses the agent's.
	ConsulToken string
	Vault       *vault.Token
	// Resumed is set if the task runs already, so that a first rendering can be a change.
	Resumed bool
	// StoreDigest is given a digest of the inputs of each file that has been rendered, by its
	// destination. Digests has those from before the agent restarted.
	StoreDigest func(destination, digest string)
	Digests     map[string]string
	// Paths expands sources and destinations. Env returns what the env function sees.
	Paths *taskenv.Env
	Env   func() *taskenv.Env
	// Waiting is told what the first rendering is waiting for.
	Waiting func(message string)
}

// Change names the templates whose files have changed.
type Change struct {
	Templates []*model.Template
	// ByVariable is set if a variable was among the causes.
	ByVariable bool
}

// Set is the templates of one task.
type Set struct {
	Config
	files    []*file
	rendered chan struct{}
	changed  chan struct{}

	mu     sync.Mutex // guards change and the files' content
	change Change
}

type file struct {
	spec       *model.Template
	text, name string
	mode       fs.FileMode
	owner      allocdir.Owner
	// content is nil until this agent has rendered the file.
	content []byte

	// Only follow uses the rest.
	read reads
	// digest is that of the reads from which the file on disk was made.
	digest string
	// missing names what the latest rendering lacked, if anything.
	missing string
	// movedSince is when the change began that the wait block is holding back.
	movedSince time.Time
}

// New reads and checks the templates.
func New(cfg Config) (*Set, error) {
	s := &Set{Config: cfg, rendered: make(chan struct{}), changed: make(chan struct{}, 1)}
	for _, spec := range cfg.Templates {
		f, err := s.load(spec)
		if err != nil {
			return nil, fmt.Errorf("template %q: %w", spec.DestPath, err)
		}
		s.files = append(s.files, f)
	}
	return s, nil
}

func (s *Set) load(spec *model.Template) (f *file, err error) {
	f = &file{spec: spec, text: spec.EmbeddedTmpl, digest: s.Digests[spec.DestPath]}
	f.owner = allocdir.Owner{UID: *cmp.Or(spec.UID, new(-1)), GID: *cmp.Or(spec.GID, new(-1))}
	if f.owner == allocdir.Agent {
		f.owner = s.Owner
	}
	if f.name, err = s.Dir.Resolve(s.Task, s.Paths.Expand(spec.DestPath)); err != nil {
		return nil, err
	}
	mode, err := strconv.ParseUint(cmp.Or(spec.Perms, "644"), 8, 12)
	if err != nil {
		return nil, fmt.Errorf("perms %q is not an octal mode", spec.Perms)
	}
	f.mode = fs.FileMode(mode).Perm()
	if spec.SourcePath != "" {
		if f.text, err = s.readFile(s.Paths.Expand(spec.SourcePath)); err != nil {
			return nil, err
		}
	}
	if err := templatelang.CheckSize(f.text, spec.LeftDelim); err != nil {
		return nil, err
	}
	_, err = (&pass{set: s, env: s.Paths}).parse(f, new(budget))
	return f, err
}

// Rendered is closed once every file is on disk.
func (s *Set) Rendered() <-chan struct{} { return s.rendered }

// Env returns the variables that the templates with env = true set now.
func (s *Set) Env() (map[string]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	env := map[string]string{}
	for _, f := range s.files {
		if f.spec.Envvars {
			vars, err := envparse.Parse(bytes.NewReader(bytes.TrimPrefix(f.content, []byte("\ufeff"))))
			if err != nil {
				return nil, fmt.Errorf("template %q is not a list of KEY=value lines: %w", f.spec.DestPath, err)
			}
			maps.Copy(env, vars)
		}
	}
	return env, nil
}

// Run renders until ctx ends or something fails. Changes that come while react
// is busy are merged into its next call.
func (s *Set) Run(ctx context.Context, react func(context.Context, Change) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.follow(ctx) })
	group.Go(func() error {
		for {
			select {
			case <-s.changed:
			case <-ctx.Done():
				return nil
			}
			s.mu.Lock()
			change := s.change
			s.change = Change{}
			s.mu.Unlock()
			if err := react(ctx, change); err != nil {
				return err
			}
		}
	})
	return group.Wait()
}

// pass is one rendering of one template.
type pass struct {
	set    *Set
	ctx    context.Context
	env    *taskenv.Env
	inputs *inputs
	reads  reads
	depth  int // of executeTemplate
}

func (p *pass) parse(f *file, b *budget) (*template.Template, error) {
	t := template.New(f.spec.DestPath).Delims(f.spec.LeftDelim, f.spec.RightDelim).Option("missingkey=zero")
	if f.spec.ErrMissingKey {
		t.Option("missingkey=error")
	}
	funcs := p.funcs(t)
	if _, err := t.Funcs(funcs).Parse(f.text); err != nil {
		return nil, err
	}
	return t, b.instrument(t, funcs)
}

func (p *pass) render(f *file) ([]byte, error) {
	t, err := p.parse(f, &budget{ctx: p.ctx, inputs: p.inputs, began: p.inputs.busy()})
	if err != nil {
		return nil, err
	}
	out := &boundedBuffer{data: []byte{}}
	if err = t.Execute(out, nil); err != nil {
		// What follows is the value, which may be a secret.
		if place, _, found := strings.Cut(err.Error(), "range can't iterate over"); found {
			err = errors.New(place + "range needs a list, a map or a number")
		}
	}
	return out.data, err
}

type boundedBuffer struct{ data []byte }

var errTooLarge = fmt.Errorf("the result is larger than %d MiB", maxBytes>>20)

func (b *boundedBuffer) Write(data []byte) (int, error) {
	if len(b.data)+len(data) > maxBytes {
		return 0, errTooLarge
	}
	b.data = append(b.data, data...)
	return len(data), nil
}
