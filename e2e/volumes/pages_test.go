//go:build linux && system

package volumes

import (
	"fmt"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

func TestTheWebUIShowsVolumesAndPlugins(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1, 1, harness.Config{})
	v := harness.NewVisitor(t, s.Agent)
	harness.Contains(t, v.Text("volumes", "main")+v.Text("plugins", "main"), "No CSI volumes", "No CSI plugins")
	s.runPlugin()
	s.CLI("volume", "create", s.volumeFile("data", fmt.Sprintf("name = %q", harness.Markup)))
	s.submit(job{id: "writer", kind: "service", volume: "data", mode: model.SingleNodeWriter})
	s.AwaitAllocs("writer", model.ClientRunning, 1)

	for _, path := range []string{"volumes", "volumes?plugin=folders", "volumes/data@default", "csi/volumes/data@default"} {
		v.SeeMarkupAsText(path)
	}
	harness.Contains(t, v.Text("volumes", "volume-default/data"), "schedulable", "folders", "1 writer")
	harness.Contains(t, v.Text("volumes/data@default", "claims"), "writer", "held", "writes", s.Clients[0].Name)
	harness.Contains(t, v.Text("storage/plugins", "plugin-folders"), "1 of 1")
	harness.Contains(t, v.Text("plugins/folders", "instances"), s.Clients[0].Name, "controller", "node", "healthy")
}
