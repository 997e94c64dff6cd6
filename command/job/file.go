package job

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/internal/format/hclfile"
	"github.com/caravan-scheduler/nomad/jobspec"
)

const fileHelp = `The file is HCL or JSON, and "-" is standard input. Variables get their values
from NOMAD_VAR_name, -var-file and -var; a later one of these wins.`

// file is the flags that say how a job file is read.
type file struct {
	json, hcl1, strict      bool
	vars                    map[string]string
	varFiles                *[]string
	consulToken, vaultToken string
}

func fileFlags(f *cli.Flags) *file {
	j := &file{
		vars:     f.Pairs("var", "Set a variable, as `name=value`."),
		varFiles: f.Strings("var-file", "Set variables from a `file`."),
	}
	f.BoolVar(&j.json, "json", false, "Read the file as JSON, with or without an outer \"Job\".")
	f.BoolVar(&j.hcl1, "hcl1", false, "Read the file as HCL version 1.")
	f.BoolVar(&j.strict, "hcl2-strict", true, "Refuse a value for a variable that is not declared.")
	f.StringVar(&j.consulToken, "consul-token", "", "The `secret` of a Consul token. It has no effect, and gets a warning.")
	f.StringVar(&j.vaultToken, "vault-token", "", "The `secret` of a Vault token for the job (VAULT_TOKEN).")
	return j
}

// read parses the file that is the first argument. A region or namespace in it overrides the flags'.
func (j *file) read(c *cli.Call) (*model.Job, *model.JobSubmission, error) {
	source, err := j.source(c)
	if err != nil {
		return nil, nil, err
	}
	job, err := jobspec.Parse(source)
	if err != nil && isScript(source) {
		return nil, nil, fmt.Errorf("%s is a script, not a job file; run it with: nomad submit %s", source.Path, cli.ShellJoin(source.Path))
	} else if err != nil {
		return nil, nil, err
	}
	c.API = c.API.InRegion(cmp.Or(job.Region, c.API.CurrentRegion())).InNamespace(cmp.Or(job.Namespace, c.API.CurrentNamespace()))

	submission, err := source.Submission()
	return job, submission, err
}

// isScript reports whether a file that does not parse was meant for "nomad submit".
func isScript(source jobspec.Source) bool {
	firstLine, _, _ := bytes.Cut(source.Text, []byte("\n"))
	hasInterpreter := bytes.HasPrefix(firstLine, []byte("#!")) && !bytes.Contains(firstLine, []byte("nomad"))
	return hasInterpreter || slices.Contains([]string{".sh", ".bash", ".py", ".sbatch", ".slurm"}, filepath.Ext(source.Path))
}

// print shows the file as the JSON of a request to submit it.
func (j *file) print(c *cli.Call) error {
	source, err := j.source(c)
	if err != nil {
		return err
	}
	job, err := jobspec.ParseToJSON(source)
	if err != nil {
		return err
	}
	return c.Format(map[string]any{"Job": job})
}

func (j *file) source(c *cli.Call) (source jobspec.Source, err error) {
	source = jobspec.Source{Path: c.Arg(0), Format: jobspec.HCL2, Vars: j.vars, Env: os.Environ(), AllowFiles: true, Strict: j.strict}
	if source.Text, err = c.ReadText(source.Path); err != nil {
		return source, err
	}
	switch {
	case j.json && j.hcl1:
		return source, errors.New("-json and -hcl1 cannot be used together")
	case j.hcl1:
		source.Format = jobspec.HCL1
	case j.json || hclfile.IsJSON(source.Text):
		source.Format = jobspec.JSON
	}
	if source.Format != jobspec.HCL2 && len(j.vars)+len(*j.varFiles) > 0 {
		return source, errors.New("-var and -var-file apply only to HCL2 files")
	}
	for _, path := range *j.varFiles {
		text, err := c.ReadText(path)
		if err != nil {
			return source, err
		}
		source.VarFiles = append(source.VarFiles, jobspec.File{Path: path, Text: text})
	}
	return source, nil
}

// addTokens is apart from read so that -output never prints the environment's Vault token.
// That is sent only with a job that has a use for it.
func (j *file) addTokens(job *model.Job) {
	job.ConsulToken, job.VaultToken = cmp.Or(j.consulToken, job.ConsulToken), cmp.Or(j.vaultToken, job.VaultToken)
	for _, group := range job.TaskGroups {
		for _, task := range group.Tasks {
			if task.Vault != nil {
				job.VaultToken = cmp.Or(job.VaultToken, os.Getenv("VAULT_TOKEN"))
			}
		}
	}
}

// arguments returns the end of a command line that reads the same job again.
func (j *file) arguments(c *cli.Call) string {
	var words []string
	for name, value := range map[string]string{"region": c.API.CurrentRegion(), "namespace": c.API.CurrentNamespace()} {
		if c.Given(name) {
			words = append(words, "-"+name+"="+value)
		}
	}
	for flag, set := range map[string]bool{"-json": j.json, "-hcl1": j.hcl1, "-hcl2-strict=false": !j.strict} {
		if set {
			words = append(words, flag)
		}
	}
	for name, value := range j.vars {
		words = append(words, "-var="+name+"="+value)
	}
	slices.Sort(words)
	for _, path := range *j.varFiles {
		words = append(words, "-var-file="+path)
	}
	return cli.ShellJoin(append(words, c.Arg(0))...)
}
