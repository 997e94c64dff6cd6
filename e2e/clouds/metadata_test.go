//go:build linux && system

package clouds

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
	"github.com/caravan-scheduler/nomad/internal/outside/cloud"
)

// metadata is the metadata service of a machine that is in all three clouds at once.
type metadata struct {
	url   string
	calls atomic.Int64
	down  atomic.Bool
}

var awsMetadata = map[string]string{
	"ami-id": "ami-1", "instance-id": "i-1", "instance-type": "p5.48xlarge", "instance-life-cycle": "spot",
	"hostname": "h.internal", "local-hostname": "l.internal", "local-ipv4": "10.0.0.9", "mac": "0e:00:00:00:00:01",
	"placement/availability-zone": "eu-west-1a", "placement/region": awsRegion,
	"iam/security-credentials/": "joiner", "iam/security-credentials/joiner": roleKey,
}

const roleKey = `{"Code": "Success", "AccessKeyId": "role", "SecretAccessKey": "hush-role", "Token": "hush-session"}`

const gceMetadata = `{
	"id": 9007199254740993123, "hostname": "h.c.lab.internal", "cpuPlatform": "AMD Milan",
	"machineType": "projects/1/machineTypes/a3-highgpu-8g", "zone": "projects/1/zones/us-west1-a",
	"scheduling": {"automaticRestart": "TRUE", "onHostMaintenance": "TERMINATE", "preemptible": "FALSE"},
	"tags": ["gpu"],
	"attributes": {"team": "vision", "unique.slot": "7", "startup-script": "hush", "ssh-keys": "hush", "db-password": "hush", "notes": "hush\nhush"},
	"networkInterfaces": [{"network": "projects/1/networks/default", "ip": "10.0.0.9", "accessConfigs": [{"externalIp": "203.0.113.9"}]}]
}`

const azureMetadata = `{
	"compute": {"vmId": "vm-1", "name": "pool_3", "location": "westeurope", "zone": "2", "vmSize": "Standard_ND96", "subscriptionId": "sub",
		"resourceGroupName": "lab", "vmScaleSetName": "pool", "tagsList": [{"name": "team", "value": "a;b:c"}]},
	"network": {"interface": [{"macAddress": "000D3A000001",
		"ipv4": {"ipAddress": [{"privateIpAddress": "10.0.0.9", "publicIpAddress": ""}]}, "ipv6": {"ipAddress": []}}]}
}`

func startMetadata(t *testing.T) *metadata {
	m, mux := &metadata{}, http.NewServeMux()
	serve := func(pattern, header, value, reply string) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get(header) != value {
				http.Error(w, "needs "+header, http.StatusUnauthorized)
				return
			}
			_, _ = io.WriteString(w, reply)
		})
	}
	serve("PUT /latest/api/token", "X-aws-ec2-metadata-token-ttl-seconds", "60", "imds-session")
	for key, value := range awsMetadata {
		if strings.HasSuffix(key, "/") {
			key += "{$}"
		}
		serve("GET /latest/meta-data/"+key, "X-aws-ec2-metadata-token", "imds-session", value)
	}
	serve("GET /computeMetadata/v1/instance/{$}", "Metadata-Flavor", "Google", gceMetadata)
	serve("GET /computeMetadata/v1/project/project-id", "Metadata-Flavor", "Google", "lab")
	serve("GET /computeMetadata/v1/instance/service-accounts/default/token", "Metadata-Flavor", "Google", tokenReply)
	serve("GET /metadata/instance", "Metadata", "true", azureMetadata)
	serve("GET /metadata/identity/oauth2/token", "Metadata", "true", tokenReply)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.calls.Add(1)
		switch identity := r.URL.Query().Get("client_id"); {
		case m.down.Load():
			http.Error(w, "down", http.StatusServiceUnavailable)
		case identity != "" && identity != "app":
			http.Error(w, "Identity not found", http.StatusBadRequest)
		default:
			mux.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	m.url = server.URL
	return m
}

// env points each cloud's metadata address at the mock.
func (m *metadata) env() []string {
	return []string{
		"AWS_EC2_METADATA_SERVICE_ENDPOINT=" + m.url, "GCE_METADATA_HOST=" + strings.TrimPrefix(m.url, "http://"), "AZURE_POD_IDENTITY_AUTHORITY_HOST=" + m.url,
	}
}

var attributesIn = map[string]map[string]string{
	"aws": {
		"platform.aws.ami-id": "ami-1", "platform.aws.instance-type": "p5.48xlarge", "platform.aws.instance-life-cycle": "spot",
		"platform.aws.placement.availability-zone": "eu-west-1a", "unique.platform.aws.instance-id": "i-1",
		"unique.platform.aws.hostname": "h.internal", "unique.platform.aws.local-hostname": "l.internal",
		"unique.platform.aws.local-ipv4": "10.0.0.9", "unique.platform.aws.mac": "0e:00:00:00:00:01",
	},
	"gce": {
		"unique.platform.gce.id": "9007199254740993123", "unique.platform.gce.hostname": "h.c.lab.internal",
		"platform.gce.cpu-platform": "AMD Milan", "platform.gce.machine-type": "a3-highgpu-8g", "platform.gce.zone": "us-west1-a",
		"platform.gce.scheduling.automatic-restart": "TRUE", "platform.gce.scheduling.on-host-maintenance": "TERMINATE",
		"platform.gce.scheduling.preemptible": "FALSE", "platform.gce.tag.gpu": "true",
		"platform.gce.attr.team": "vision", "unique.platform.gce.attr.slot": "7", "platform.gce.network.default": "true",
		"unique.platform.gce.network.default.ip": "10.0.0.9", "unique.platform.gce.network.default.external-ip.0": "203.0.113.9",
	},
	"azure": {
		"unique.platform.azure.id": "vm-1", "unique.platform.azure.name": "pool_3", "platform.azure.location": "westeurope",
		"platform.azure.zone": "2", "platform.azure.vm-size": "Standard_ND96", "platform.azure.resource-group": "lab",
		"platform.azure.scale-set": "pool", "platform.azure.tag.team": "a;b:c",
		"unique.platform.azure.mac": "000D3A000001", "unique.platform.azure.local-ipv4": "10.0.0.9",
	},
}

func TestAttributesOfEachCloud(t *testing.T) {
	instance := startMetadata(t)
	for _, entry := range instance.env() {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
	for name, fingerprint := range cloud.Fingerprints {
		instance.down.Store(false)
		if diff := cmp.Diff(attributesIn[name], harness.Must(fingerprint(t.Context()))(t)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
		instance.down.Store(true)
		if got, err := fingerprint(t.Context()); err == nil {
			t.Errorf("%s: a service that is down gave %v", name, got)
		}
	}
}

func platformAttributes(t *testing.T, a *harness.Agent) map[string]string {
	attributes := harness.Get(t, api.NewQuery[*model.Node](a.API, api.V1("node", a.NodeID()))).Attributes
	maps.DeleteFunc(attributes, func(name, _ string) bool { return !strings.Contains(name, "platform.") })
	return attributes
}

func TestOnlyANamedCloudIsAsked(t *testing.T) {
	t.Parallel()
	instance := startMetadata(t)
	a := harness.Start(t, harness.Config{Server: true, Client: true, Env: instance.env()})
	a.Submit(harness.Job{ID: "on-spot", Type: model.JobBatch, Script: `echo $KIND >$OUT/kind`, Task: `
		env { KIND = "${attr.platform.aws.instance-type}" }
		constraint {
		  attribute = "${attr.platform.aws.instance-life-cycle}"
		  value     = "spot"
		}`})
	if got := platformAttributes(t, a); len(got) > 0 || instance.calls.Load() > 0 {
		t.Fatalf("by default the node has %v, after %d calls", got, instance.calls.Load())
	}

	a.ClientHCL = `cloud = "aws"`
	a.Restart(syscall.SIGTERM)
	a.AwaitOut("kind", "p5.48xlarge\n")

	instance.down.Store(true)
	a.Restart(syscall.SIGTERM)
	awaitLog(t, a, "a fingerprint has failed")
	if diff := cmp.Diff(attributesIn["aws"], platformAttributes(t, a)); diff != "" {
		t.Errorf("after a restart during an outage: %s", diff)
	}
}

func awaitLog(t *testing.T, a *harness.Agent, text string) {
	t.Helper()
	harness.Eventually(t, a.Name+" to log", func() error {
		if !strings.Contains(a.Log(), text) {
			return fmt.Errorf("no %q yet", text)
		}
		return nil
	})
}
