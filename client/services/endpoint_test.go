package services

import (
	"net"
	"strconv"
	"strings"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/taskenv"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

func TestEachAddressModeFindsItsSide(t *testing.T) {
	alloc := &model.Allocation{AllocatedResources: &model.AllocatedResources{}}
	alloc.AllocatedResources.Shared.Ports = []model.PortMapping{{Label: "http", Value: 20000, To: 80, HostIP: "192.0.2.1"}}
	env := &taskenv.Env{Vars: map[string]string{"attr.unique.network.ip-address": "192.0.2.9"}}
	container := driver.Handle{IP: "172.17.0.2"}
	for _, c := range []struct {
		mode, label, bridge string
		handle              driver.Handle
		want                string
	}{
		{"auto", "http", "", container, "192.0.2.1:20000"},
		{"auto", "http", "", driver.Handle{IP: "172.17.0.2", Advertise: true}, "172.17.0.2:80"},
		{"host", "http", "172.26.64.2", container, "192.0.2.1:20000"},
		{"driver", "http", "", container, "172.17.0.2:80"},
		{"driver", "6379", "", container, "172.17.0.2:6379"},
		{"alloc", "http", "172.26.64.2", driver.Handle{}, "172.26.64.2:80"},
		{"driver", "http", "", driver.Handle{}, "on the host's network"},
		{"host", "admin", "", container, `no port "admin"`},
	} {
		w := Workload{Alloc: alloc, Env: env, Address: c.bridge, Handle: c.handle}
		host, port, err := w.Endpoint("", c.mode, c.label)
		got := net.JoinHostPort(host, strconv.Itoa(port))
		if err != nil {
			got = err.Error()
		}
		if !strings.HasSuffix(got, c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
