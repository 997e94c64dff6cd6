package variable

import (
	"maps"
	"strings"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/internal/fixture"
)

func TestVariableFilesAsPeopleSaveThem(t *testing.T) {
	for clean, read := range map[string]func(*cli.Call, string, any) error{
		"path = \"db\"\nitems {\n  user = \"a b\"\n  word = \"sésame\"\n}\n":                  (*cli.Call).ReadHCL,
		"{\n  \"Path\": \"db\",\n  \"Items\": {\"user\": \"a b\", \"word\": \"sésame\"}\n}\n": (*cli.Call).ReadJSON,
	} {
		for form, text := range fixture.AsSaved(clean) {
			var v model.Variable
			err := read(&cli.Call{Streams: cli.Streams{Stdin: strings.NewReader(text)}}, "-", &v)
			if err != nil || v.Path != "db" || !maps.Equal(v.Items, map[string]string{"user": "a b", "word": "sésame"}) {
				t.Errorf("%s: %+v, %v", form, v, err)
			}
		}
	}
}
