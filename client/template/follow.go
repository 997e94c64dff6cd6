package template

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pace"
)

// filesEvery is how often the files that templates have read are looked at.
const filesEvery = 2 * time.Second

// follow renders each template, and again whenever it is due, until ctx ends.
func (s *Set) follow(ctx context.Context) error {
	inputs := newInputs(s)
	defer inputs.close()
	var complete bool
	var told string
	for {
		var missing []string
		var wakeUps []time.Duration
		for _, f := range s.files {
			wait, err := s.update(ctx, inputs, f, complete)
			if err != nil {
				return fmt.Errorf("%s: %w", f.spec.DestPath, err)
			}
			if wait > 0 {
				wakeUps = append(wakeUps, wait)
			}
			if len(f.read.files) > 0 {
				wakeUps = append(wakeUps, filesEvery)
			}
			if f.missing != "" {
				missing = append(missing, f.missing)
			}
		}
		inputs.prune(s.files)

		if message := "Missing: " + strings.Join(missing, ", "); len(missing) > 0 && message != told {
			told = message
			s.Waiting(message)
		}
		if len(missing) == 0 && !complete {
			complete = true
			close(s.rendered)
		}
		var timer <-chan time.Time
		if len(wakeUps) > 0 {
			timer = time.After(slices.Min(wakeUps))
		}
		select {
		case <-inputs.moved:
		case <-timer:
		case <-ctx.Done():
			return nil
		}
	}
}

// update renders a template if that is due. If its wait block holds a change back, it returns for how long.
func (s *Set) update(ctx context.Context, inputs *inputs, f *file, complete bool) (time.Duration, error) {
	if f.spec.Once && s.renderedBefore(f) {
		return 0, nil
	}
	moved := s.movementOf(f.read)
	if neverRendered := f.read.digest == nil; !neverRendered && moved.last.IsZero() {
		return 0, nil
	}
	if complete {
		if wait := f.holdBack(moved); wait > 0 {
			return wait, nil
		}
	}
	p := &pass{set: s, ctx: ctx, env: s.Config.Env(), inputs: inputs, reads: newReads(f.text)}
	content, err := p.render(f)
	f.read, f.movedSince, f.missing = p.reads, time.Time{}, ""
	if absent, ok := errors.AsType[missingError](err); ok {
		f.missing = string(absent)
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	changed, err := s.write(f, content, fmt.Sprintf("%x", p.reads.digest.Sum(nil)))
	if f.spec.Once {
		f.read = reads{} // so that its inputs are no longer followed
		return 0, err
	}
	if changed && (complete || s.Resumed) {
		s.announce(f, moved.byVariable)
	}
	return 0, err
}

// renderedBefore reports whether a file has been written, by this agent or, for a task that outlived it, by the last.
func (s *Set) renderedBefore(f *file) bool {
	if f.content == nil && s.Resumed && f.digest != "" {
		if onDisk, err := s.Dir.As(s.Account).ReadFile(f.name, maxBytes); err == nil { // else it is written again
			s.mu.Lock()
			defer s.mu.Unlock()
			f.content = onDisk
		}
	}
	return f.content != nil
}

// holdBack returns how long it is until the inputs have been quiet for wait.min, or moving for wait.max.
func (f *file) holdBack(moved movement) time.Duration {
	if f.movedSince.IsZero() {
		f.movedSince = moved.first
	}
	wait := model.Value(f.spec.Wait)
	quiet := model.Value(wait.Min)
	limit := cmp.Or(model.Value(wait.Max), 4*quiet)
	return min(time.Until(moved.last.Add(quiet)), time.Until(f.movedSince.Add(limit)))
}

// write replaces the file, unless its content or the inputs that it was made from are the same.
func (s *Set) write(f *file, content []byte, digest string) (changed bool, _ error) {
	previous := f.content
	if previous == nil && s.Resumed {
		if onDisk, err := s.Dir.As(s.Account).ReadFile(f.name, maxBytes); err == nil { // else it is written again
			previous = onDisk
		}
	}
	if previous != nil && digest == f.digest {
		content = previous
	}
	changed = previous == nil || !bytes.Equal(previous, content)
	if changed {
		if err := s.Dir.WriteFileAs(s.Account, f.name, content, f.mode, f.owner); err != nil {
			return false, err
		}
	}
	if digest != f.digest {
		f.digest = digest
		s.StoreDigest(f.spec.DestPath, digest)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	f.content = content
	return changed, nil
}

// announce adds a file to the next change that the task is told of.
func (s *Set) announce(f *file, byVariable bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Contains(s.change.Templates, f.spec) {
		s.change.Templates = append(s.change.Templates, f.spec)
	}
	s.change.ByVariable = s.change.ByVariable || byVariable
	pace.Wake(s.changed)
}
