package jobspec

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/format/hclfile"
)

// Format is the syntax of a job file, under its name in Nomad's API.
type Format string

// The formats.
const (
	HCL2 Format = "hcl2"
	HCL1 Format = "hcl1"
	JSON Format = "json"
)

// Source is a job or queue file and what it may use. The zero value of each
// permission is the safe one for text from a stranger.
type Source struct {
	// Path names the text in errors. It is never opened.
	Path string
	Text []byte
	// Format is by default JSON for text that starts with a brace, and else HCL2.
	Format Format

	// Env holds "NAME=value" pairs. Those named NOMAD_VAR_x set the variable x.
	Env []string
	// VarFiles override Env and each other, in order. Vars overrides them all.
	VarFiles []File
	Vars     map[string]string
	// Strict refuses a value in Vars or VarFiles for a variable that is not declared.
	Strict bool
	// AllowFiles enables the functions that read the local file system.
	AllowFiles bool
}

// File is a file of variables, in HCL or JSON.
type File struct {
	Path string
	Text []byte
}

func (s Source) name() string { return cmp.Or(s.Path, "input") }

func (s Source) inputs() hclfile.Inputs {
	inputs := hclfile.Inputs{Env: s.Env, Vars: s.Vars, Strict: s.Strict, AllowFiles: s.AllowFiles}
	for _, f := range s.VarFiles {
		inputs.VarFiles = append(inputs.VarFiles, hclfile.File(f))
	}
	return inputs
}

func (s Source) parseHCL2() (hclfile.Body, error) {
	return hclfile.ParseHCL2(s.name(), s.Text, s.inputs())
}

// Parse reads one job. It neither validates it nor fills in its defaults, apart
// from the few that Nomad prints with "job run -output".
func Parse(src Source) (*model.Job, error) { return parse(src, nil) }

// parse tells written, unless it is nil, the address of each field that an HCL file sets.
func parse(src Source, written func(field any)) (*model.Job, error) {
	if src.Format == "" && hclfile.IsJSON(src.Text) {
		src.Format = JSON
	}
	if src.Format != "" && src.Format != HCL2 && len(src.Vars)+len(src.VarFiles) > 0 {
		return nil, fmt.Errorf("%s: only HCL2 has variables, and this is read as %s", src.name(), src.Format)
	}
	var body hclfile.Body
	var err error
	decoder := *jobDecoder
	decoder.Written = written
	switch src.Format {
	case JSON:
		return parseJSON(src)
	case HCL1:
		decoder.Lenient, decoder.BoolsAsDigits = true, true
		body, err = hclfile.ParseHCL1(src.name(), src.Text)
	case HCL2, "":
		body, err = src.parseHCL2()
		if err != nil && len(src.Vars)+len(src.VarFiles) == 0 && isOnlyHCL1(src) {
			err = fmt.Errorf("%w\nThe file is valid in the older syntax, HCL1: try -hcl1", err)
		}
	default:
		err = fmt.Errorf("unknown format %q", src.Format)
	}
	if err != nil {
		return nil, err
	}
	var file struct {
		Job *model.Job `hcl:"job,block"`
	}
	if err := decoder.Decode(body, &file); err != nil {
		return nil, err
	} else if file.Job == nil {
		return nil, fmt.Errorf(`%s: no job here; a job file has one block: job "name" { ... }`, src.name())
	}
	if src.Format == HCL1 {
		markNoOwner(file.Job)
	}
	return file.Job, nil
}

// markNoOwner writes a template's missing uid and gid as Nomad's HCL1 parser does.
func markNoOwner(job *model.Job) {
	for _, g := range job.TaskGroups {
		for _, t := range g.Tasks {
			for _, tmpl := range t.Templates {
				orElse(&tmpl.UID, noOwner)
				orElse(&tmpl.GID, noOwner)
			}
		}
	}
}

func isOnlyHCL1(src Source) bool {
	if hclfile.IsHCL2(src.Text) {
		return false
	}
	_, err := Parse(Source{Text: src.Text, Format: HCL1})
	return err == nil
}

// jobDecoder knows the places where the job language is not the model spelled out.
var jobDecoder = func() *hclfile.Decoder {
	d := new(hclfile.Decoder)
	hclfile.Extend(d, finishJob)
	hclfile.Extend(d, finishGroup)
	hclfile.Extend(d, finishTask)
	hclfile.Extend(d, finishIdentity)
	hclfile.Extend(d, finishScaling)
	hclfile.Extend(d, finishNetwork)
	hclfile.Extend(d, finishConstraint)
	hclfile.Extend(d, finishAffinity)
	return d
}()

type jobExtras struct {
	Label string `hcl:",label"`
	// Each of these tasks gets a group of its own.
	Tasks []*model.Task `hcl:"task,block"`
	groupExtras
}

type groupExtras struct {
	// Vault is for each task that has none.
	Vault *model.Vault `hcl:"vault,block"`
	// Secrets are for every task.
	Secrets []*model.Secret `hcl:"secret,block"`
}

func finishJob(job *model.Job, extras *jobExtras) error {
	job.ID, job.Name = cmp.Or(job.ID, extras.Label), cmp.Or(job.Name, extras.Label)
	var implied []*model.TaskGroup
	for _, t := range extras.Tasks {
		implied = append(implied, &model.TaskGroup{Name: t.Name, Tasks: []*model.Task{t}})
	}
	job.TaskGroups = append(implied, job.TaskGroups...)
	for _, g := range job.TaskGroups {
		extras.share(g)
	}
	if job.Periodic != nil {
		job.Periodic.SpecType = "cron"
	}
	return nil
}

func finishGroup(g *model.TaskGroup, extras *groupExtras) error {
	extras.share(g)
	if s := g.Scaling; s != nil {
		s.Type = cmp.Or(s.Type, scalingHorizontal)
		if s.Type != scalingHorizontal {
			return fmt.Errorf("the type of a group's scaling must be %q, not %q", scalingHorizontal, s.Type)
		} else if s.Max == nil {
			return errors.New("scaling needs max")
		}
	}
	return nil
}

// share gives a group's tasks what was written once for all of them.
func (e *groupExtras) share(g *model.TaskGroup) {
	for _, t := range g.Tasks {
		t.Secrets = append(t.Secrets, e.Secrets...)
		if t.Vault != nil {
			inherit(&t.Vault, defaultVault)
		} else if e.Vault != nil {
			inherit(&t.Vault, e.Vault, defaultVault)
		}
	}
}

func finishTask(t *model.Task, _ *struct{}) error {
	for _, tmpl := range t.Templates {
		inherit(&tmpl, defaultTemplate)
		if tmpl.ChangeScript != nil {
			orElse(&tmpl.ChangeScript.Timeout, defaultScriptTimeout)
		}
	}
	left := []string{"vertical_cpu", "vertical_mem"}
	for _, s := range t.ScalingPolicies {
		i := slices.Index(left, s.Type)
		if i < 0 {
			return errors.New(`a task can have one scaling "cpu" and one scaling "mem" block`)
		}
		left = slices.Delete(left, i, i+1)
	}
	return separateDefaultIdentity(t)
}

type scalingExtras struct {
	Resource string `hcl:",label,optional"`
}

func finishScaling(s *model.ScalingPolicy, extras *scalingExtras) error {
	if extras.Resource != "" {
		s.Type = "vertical_" + extras.Resource
	}
	return nil
}

type networkExtras struct {
	Ports    []model.Port `hcl:"port,block"`
	Reserved []model.Port `hcl:"reserved_ports,block"`
	Dynamic  []model.Port `hcl:"dynamic_ports,block"`
}

func finishNetwork(n *model.Network, extras *networkExtras) error {
	for _, p := range slices.Concat(extras.Reserved, extras.Dynamic, extras.Ports) {
		if p.Value != 0 {
			n.ReservedPorts = append(n.ReservedPorts, p)
		} else {
			n.DynamicPorts = append(n.DynamicPorts, p)
		}
	}
	return nil
}

// shorthands are the operators that can be written as a key: regexp = "a.*".
type shorthands struct {
	Regexp         string `hcl:"regexp,optional"`
	Version        string `hcl:"version,optional"`
	Semver         string `hcl:"semver,optional"`
	SetContains    string `hcl:"set_contains,optional"`
	SetContainsAll string `hcl:"set_contains_all,optional"`
	SetContainsAny string `hcl:"set_contains_any,optional"`
}

func (s *shorthands) expand(operator, value *string) error {
	for name, operand := range map[string]string{
		model.OpRegexp: s.Regexp, model.OpVersion: s.Version, model.OpSemver: s.Semver,
		model.OpSetContains: s.SetContains, model.OpSetContainsAll: s.SetContainsAll, model.OpSetContainsAny: s.SetContainsAny,
	} {
		if operand == "" {
			continue
		} else if *value != "" || (*operator != "" && *operator != name) {
			return errors.New("set one operator and one value; for more, write more blocks")
		}
		*operator, *value = name, operand
	}
	*operator = cmp.Or(*operator, "=")
	return nil
}

type constraintExtras struct {
	shorthands
	DistinctHosts    *bool  `hcl:"distinct_hosts,optional"`
	DistinctProperty string `hcl:"distinct_property,optional"`
}

func finishConstraint(c *model.Constraint, extras *constraintExtras) error {
	if extras.DistinctHosts != nil {
		c.Operand, c.RTarget = model.OpDistinctHosts, strconv.FormatBool(*extras.DistinctHosts)
	} else if extras.DistinctProperty != "" {
		c.Operand, c.LTarget = model.OpDistinctProperty, extras.DistinctProperty
	}
	return extras.expand(&c.Operand, &c.RTarget)
}

func finishAffinity(a *model.Affinity, extras *shorthands) error {
	return extras.expand(&a.Operand, &a.RTarget)
}
