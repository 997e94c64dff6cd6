package website

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/hashicorp/hcl"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/agent"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/format/hclfile"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/jobspec/connect"
)

// fileInScript finds the HCL files that a guide's commands write.
var fileInScript = regexp.MustCompile(`(?s)cat > \S+\.hcl <<('?)EOF'?\n(.*?\n)EOF\n`)

// shell stands in for the shell, in files whose text it expands.
var shell = strings.NewReplacer("$IP", "10.0.0.1", "$team", "research", "$(cat gossip.key)", strings.Repeat("A", 43)+"=")

func TestHCLExamplesAreAccepted(t *testing.T) {
	for name, p := range readPages(t) {
		for _, b := range p.blocks {
			var err error
			switch b.info {
			case "hcl":
				err = accept(t, b.text)
			case "hcl foreign": // Consul's or Vault's own, of which only the syntax is ours to check
				_, err = hcl.Parse(b.text)
			case "sh":
				for _, file := range fileInScript.FindAllStringSubmatch(b.text, -1) {
					if file[1] == "" {
						file[2] = shell.Replace(file[2])
					}
					err = errors.Join(err, accept(t, file[2]))
				}
			}
			if err != nil {
				t.Errorf("%s:%d: no reader takes this example:\n%v", name, b.line, err)
			}
		}
	}
}

func TestStartingConfigurationIsAccepted(t *testing.T) {
	text, err := fs.ReadFile(project, "packaging/nomad.hcl")
	if err == nil {
		err = readAgent(t, string(text))
	}
	if err != nil {
		t.Error(err)
	}
}

func TestWrongExamplesAreNoticed(t *testing.T) {
	for _, text := range []string{
		`job "j" { typo = 1 }`,
		`task "t" { driver = "docker" }`,
		`periodic { cron = "never" }`,
		`queue "q" { strategy = "typo" }`,
		`server { num_schedulers = 2 }`,
		`namespace "n" { policy = "typo" }`,
	} {
		if accept(t, text) == nil {
			t.Errorf("%s was accepted", text)
		}
	}
}

// A block whose fence names a file after its language is a quotation from that file.
func TestQuotedCodeIsInItsFile(t *testing.T) {
	words := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	for name, p := range readPages(t) {
		for _, b := range p.blocks {
			if _, file, _ := strings.Cut(b.info, " "); strings.Contains(file, "/") {
				if source, err := fs.ReadFile(project, file); !strings.Contains(words(string(source)), words(b.text)) {
					t.Errorf("%s:%d: %s does not hold this text (%v)", name, b.line, file, err)
				}
			}
		}
	}
}

// The smallest job, with a place for an example at each level.
const (
	inTask  = "driver = \"exec\"\nconfig { command = \"/bin/true\" }\n"
	inGroup = "task \"t\" {\n" + inTask + "}\n"
	inJob   = "group \"g\" {\n" + inGroup + "}\n"
)

// accept returns nil if text is a file of some kind, or a part of a job, that draws no error or warning.
func accept(t *testing.T, text string) error {
	var refusals []error
	for _, reader := range []struct {
		kind string
		read func() error
	}{
		{"a job", func() error { return readJob(text) }},
		{"part of a job", func() error { return readJob("job \"j\" {\ntype = \"batch\"\n" + inJob + text + "\n}") }},
		{"part of a task", func() error { return readJob("job \"j\" {\ntask \"t\" {\n" + inTask + text + "\n}\n}") }},
		{"queues", func() error { return readQueues(text) }},
		{"a volume", func() error { _, err := jobspec.ParseVolume("example", []byte(text)); return err }},
		{"a volume", func() error { return readVolume(text) }},
		{"a policy", func() error { _, err := acl.Parse(text); return err }},
		{"a namespace", func() error { return readNamespace(text) }},
		{"an agent's file", func() error { return readAgent(t, text) }},
	} {
		err := reader.read()
		if err == nil {
			return nil
		}
		refusals = append(refusals, fmt.Errorf("as %s: %w", reader.kind, err))
	}
	return errors.Join(refusals...)
}

func readVolume(text string) error {
	volume, err := jobspec.ParseVolume("example", []byte(text))
	if err != nil {
		return err
	}
	volume.Name = volume.ID
	return jobspec.ValidateVolume(volume)
}

func readJob(text string) error {
	job, err := jobspec.Parse(jobspec.Source{Text: []byte(text), Strict: true})
	if err != nil {
		return err
	}
	jobspec.SetDefaults(job)
	connect.Expand(job)
	warnings, err := jobspec.Validate(job)
	return complaints(err, append(warnings, jobspec.Unsupported(job)...))
}

func readNamespace(text string) error {
	body, err := hclfile.ParseHCL2("example", []byte(text), hclfile.Inputs{})
	if err != nil {
		return err
	}
	return new(hclfile.Decoder).Decode(body, new(model.Namespace))
}

func readQueues(text string) error {
	set, err := jobspec.ParseQueues(jobspec.Source{Text: []byte(text), Strict: true})
	if err != nil {
		return err
	}
	jobspec.SetQueueDefaults(set, "default")
	warnings, err := jobspec.ValidateQueues(set)
	return complaints(err, warnings)
}

// readAgent merges text over the least that an agent needs.
func readAgent(t *testing.T, text string) error {
	const least = "data_dir = \"/data\"\nserver { enabled = true }\nclient { enabled = true }"
	dir := t.TempDir()
	for name, text := range map[string]string{"a.hcl": least, "example.hcl": text} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var out, said bytes.Buffer
	// Only the reader's machine has the certificates and addresses.
	args := []string{"config", "validate", "-machine=other", dir}
	if code := cli.Main(t.Context(), agent.Commands, args, cli.Streams{Stdout: &out, Stderr: &said}); code != 0 || said.Len() > 0 {
		return errors.New(said.String())
	}
	return nil
}

func complaints(err error, warnings []string) error {
	if err == nil && len(warnings) > 0 {
		return errors.New(strings.Join(warnings, "; "))
	}
	return err
}
