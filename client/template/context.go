package template

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/template"
	"unicode"

	"github.com/caravan-scheduler/nomad/internal/format/templatelang"
)

const (
	// maxDepth bounds executeTemplate, whose recursion text/template cannot see.
	maxDepth = 32
	// maxLoop bounds the lists that a template can make from nothing.
	maxLoop = 1 << 20
)

// funcs returns all the functions that a template can call.
func (p *pass) funcs(t *template.Template) template.FuncMap {
	funcs := maps.Clone(sprigFuncs())
	maps.Copy(funcs, printers)
	maps.Copy(funcs, textFuncs)
	pad := scratch{}
	maps.Copy(funcs, template.FuncMap{
		"scratch":         func() scratch { return pad },
		"loop":            p.loop,
		"executeTemplate": func(name string, data ...any) (string, error) { return p.execute(t, name, data) },
	})
	for name, f := range p.inputFuncs() {
		funcs[name] = p.recorded(f)
	}
	for name, reason := range templatelang.Refused {
		maps.Copy(funcs, refuse(reason, name))
	}
	maps.Copy(funcs, refuse("is in the client's function_denylist", p.set.Policy.FunctionDenylist...))
	return funcs
}

// inputFuncs returns the functions that read something outside the template, other than the time and chance.
func (p *pass) inputFuncs() template.FuncMap {
	env := func(name string) string {
		value, _ := p.env.Lookup(name)
		return value
	}
	funcs := template.FuncMap{
		"env": env,
		"envOrDefault": func(name, otherwise string) string {
			if value, found := p.env.Lookup(name); found {
				return value
			}
			return otherwise
		},
		"mustEnv": func(name string) (string, error) {
			if env(name) == "" {
				return "", fmt.Errorf("the environment variable %s is empty", name)
			}
			return env(name), nil
		},
		// sprig's own would read the agent's environment.
		"sprig_env":       env,
		"sprig_expandenv": func(text string) string { return os.Expand(text, env) },

		"file": p.file, "sockaddr": textFuncs["sockaddr"], "sprig_getHostByName": sprigFuncs()["sprig_getHostByName"],

		"nomadService": p.nomadService, "nomadServices": p.nomadServices,
		"nomadVar": p.nomadVar, "nomadVarExists": p.nomadVarExists,
		"nomadVarList": p.nomadVarList, "nomadVarListSafe": p.nomadVarListSafe,
		"secret": p.secret, "secrets": p.secrets, "pkiCert": p.pkiCert,
	}
	maps.Copy(funcs, p.consulFuncs())
	return funcs
}

// refuse makes functions that fail with a reason.
func refuse(reason string, names ...string) template.FuncMap {
	funcs := template.FuncMap{}
	for _, name := range names {
		// text/template panics on a name that is no identifier, and no template can call one.
		if name != "" && !unicode.IsDigit(rune(name[0])) && !strings.ContainsFunc(name, func(r rune) bool {
			return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r)
		}) {
			funcs[name] = func(...any) (string, error) { return "", fmt.Errorf("the function %q %s", name, reason) }
		}
	}
	return funcs
}

func (p *pass) file(path string) (string, error) {
	if info, err := p.set.statFile(path); err == nil && p.reads.files[path] == nil { // reading it will say what is wrong
		p.reads.files[path] = info
	}
	return p.set.readFile(path)
}

// statFile describes the file that readFile would read.
func (s *Set) statFile(path string) (info fs.FileInfo, err error) {
	if s.Policy.DisableFileSandbox && filepath.IsAbs(path) {
		if info, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) {
			return info, err
		}
	}
	name, err := s.Dir.Resolve(s.Task, path)
	if err != nil {
		return nil, err
	}
	err = s.Dir.Within(func(root *os.Root) error {
		info, err = root.Stat(name)
		return err
	})
	return info, err
}

func (s *Set) readFile(path string) (string, error) {
	if s.Policy.DisableFileSandbox && filepath.IsAbs(path) {
		if data, err := os.ReadFile(path); !errors.Is(err, os.ErrNotExist) {
			return string(data), err
		}
	}
	name, err := s.Dir.Resolve(s.Task, path)
	if err != nil {
		return "", err
	}
	data, err := s.Dir.As(s.Account).ReadFile(name, maxBytes)
	return string(data), err
}

func (p *pass) execute(t *template.Template, name string, data []any) (string, error) {
	p.depth++
	if p.depth > maxDepth {
		return "", fmt.Errorf("templates are nested more than %d deep", maxDepth)
	}
	defer func() { p.depth-- }()
	var dot any
	if len(data) > 0 {
		dot = data[0]
	}
	var out boundedBuffer
	err := t.ExecuteTemplate(&out, name, dot)
	return string(out.data), err
}

// loop counts up to its last argument, from zero or from its first.
func (p *pass) loop(bounds ...any) (iter.Seq2[int64, int64], error) {
	if len(bounds) == 1 {
		bounds = []any{0, bounds[0]}
	}
	if len(bounds) != 2 {
		return nil, errors.New("it takes an end, or a start and an end")
	}
	from, fromErr := parseInt(fmt.Sprint(bounds[0]))
	to, toErr := parseInt(fmt.Sprint(bounds[1]))
	if err := errors.Join(fromErr, toErr); err != nil {
		return nil, err
	}
	if to > from && uint64(to-from) > maxLoop {
		return nil, fmt.Errorf("a loop has at most %d steps", maxLoop)
	}
	// With one variable, range takes the first of a pair; with two, templates use the second.
	return func(yield func(int64, int64) bool) {
		for i := from; i < to && p.ctx.Err() == nil && yield(i, i); i++ {
		}
	}, nil
}

// scratch is a template's own storage, for one rendering.
type scratch map[string]any

func (s scratch) Key(key string) bool { _, found := s[key]; return found }
func (s scratch) Get(key string) any  { return s[key] }

func (s scratch) Set(key string, value any) string { s[key] = value; return "" }

func (s scratch) SetX(key string, value any) string {
	if !s.Key(key) {
		s[key] = value
	}
	return ""
}

func (s scratch) mapAt(key string) scratch {
	s.SetX(key, map[string]any{})
	inner, _ := s[key].(map[string]any) // writing to nil fails the template
	return inner
}

func (s scratch) MapSet(key, inner string, value any) string  { return s.mapAt(key).Set(inner, value) }
func (s scratch) MapSetX(key, inner string, value any) string { return s.mapAt(key).SetX(inner, value) }

func (s scratch) MapValues(key string) (values []any) {
	inner := s.mapAt(key)
	for _, name := range slices.Sorted(maps.Keys(inner)) {
		values = append(values, inner[name])
	}
	return values
}
