// Package examples holds job files to try and to copy from.
package examples

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/hcl/v2/hclwrite"

	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/jobspec/connect"
)

func TestJobFilesWouldBeAccepted(t *testing.T) {
	files, err := filepath.Glob("*.nomad.hcl")
	files = append(files, "gang/torchrun.nomad.hcl", "csi/plugin.nomad.hcl", "csi/diary.nomad.hcl")
	if err != nil || len(files) == 0 {
		t.Fatalf("found %d job files: %v", len(files), err)
	}
	for _, path := range files {
		t.Run(path, func(t *testing.T) {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			source := jobspec.Source{Path: path, Text: text, Strict: true}
			if path == "gang/torchrun.nomad.hcl" {
				source.Vars = map[string]string{"image": "trainer:1"}
			}
			job, err := jobspec.Parse(source)
			if err != nil {
				t.Fatal(err)
			}
			jobspec.SetDefaults(job)
			connect.Expand(job)
			warnings, err := jobspec.Validate(job)
			if unsupported := jobspec.Unsupported(job); err != nil || len(warnings)+len(unsupported) > 0 {
				t.Errorf("error %v, warnings %q, unsupported %q", err, warnings, unsupported)
			}
			if !bytes.Equal(hclwrite.Format(text), text) {
				t.Error(`the file is not as "nomad fmt" leaves it`)
			}
		})
	}
}
