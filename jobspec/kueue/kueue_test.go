package kueue_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/jobspec/kueue"
)

func object(kind, body string) string {
	return fmt.Sprintf("---\napiVersion: kueue.x-k8s.io/v1beta2\nkind: %s\nmetadata: {name: a, uid: x}\n%s\n", kind, body)
}

var manifests = object("Topology", "spec: {levels: [{nodeLabel: rack}, {nodeLabel: kubernetes.io/hostname}]}") +
	object("ResourceFlavor", `spec:
  topologyName: a
  nodeLabels: {spot: true}
  nodeTaints: [{key: spot, effect: NoSchedule}]
  tolerations: [{key: gpu, operator: Exists}]`) +
	object("Cohort", "spec: {parentName: root, fairSharing: {weight: 500m}}") +
	object("WorkloadPriorityClass", "value: -5") +
	object("AdmissionCheck", "spec: {controllerName: mine, parameters: {name: p}}") +
	object("LocalQueue", "spec: {clusterQueue: a, stopPolicy: HoldAndDrain}\nstatus: {pendingWorkloads: 1}") +
	"---\n# nothing\n" +
	strings.Replace(object("ClusterQueue", `spec:
  cohort: a
  namespaceSelector: {}
  queueingStrategy: StrictFIFO
  admissionChecks: [a]
  flavorFungibility: {whenCanBorrow: Borrow}
  preemption: {reclaimWithinCohort: Any, borrowWithinCohort: {policy: LowerPriority, maxPriorityThreshold: 0}}
  resourceGroups:
  - coveredResources: [cpu, memory, nvidia.com/gpu, pods]
    flavors:
    - name: a
      resources:
      - {name: cpu, nominalQuota: 1500m, borrowingLimit: 0}
      - {name: memory, nominalQuota: 1.5Gi}
      - &gpu {name: nvidia.com/gpu, nominalQuota: 8}
      - {<<: *gpu, name: pods}`), "v1beta2", "v1beta1", 1)

const sameInHCL = `
topology "a" { levels = ["rack", "host"] }
flavor "a" {
  topology    = "a"
  node_labels = { spot = "true" }
  taint "spot" { effect = "NoSchedule" }
  toleration {
    key      = "gpu"
    operator = "Exists"
  }
}
cohort "a" {
  parent = "root"
  weight = 0.5
}
priority_class "a" { value = -5 }
admission_check "a" {
  controller = "mine"
  parameters = { name = "p" }
}
local_queue "a" {
  queue       = "a"
  stop_policy = "drain"
}
queue "a" {
  cohort   = "a"
  strategy = "strict_fifo"
  namespace_selector {}
  admission_check "a" {}
  flavor_fungibility { when_can_borrow = "stop_search" }
  preemption {
    reclaim_within_cohort  = "any"
    borrow_within_cohort   = "lower_priority"
    max_priority_threshold = 0
  }
  quota "a" {
    resource "cpu" {
      nominal         = 3000
      borrowing_limit = 0
    }
    resource "memory" { nominal = 1536 }
    resource "nvidia/gpu" { nominal = 8 }
    resource "allocations" { nominal = 8 }
  }
}`

func TestManifestsSayWhatHCLDoes(t *testing.T) {
	want, err := jobspec.ParseQueues(jobspec.Source{Text: []byte(sameInHCL)})
	if err != nil || kueue.IsManifest([]byte(sameInHCL)) {
		t.Fatal("the HCL is not read as such", err)
	}
	for _, text := range []string{manifests, "\uFEFF" + strings.ReplaceAll(manifests, "\n", "\r\n")} {
		got, notes, err := kueue.Read("k.yaml", []byte(text), kueue.Units{MHzPerCPU: 2000})
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); err != nil || notes != nil || diff != "" || !kueue.IsManifest([]byte(text)) {
			t.Errorf("error %v, notes %q, difference:\n%s", err, notes, diff)
		}
	}
}

func TestWhatCannotCarryOverIsNamed(t *testing.T) {
	bomb := "a0: &a0 [x]\n"
	for i := range 30 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for text, want := range map[string]string{
		object("ClusterQueue", "spec:\n  cohortNam: a"):                                                              `ClusterQueue "a": k.yaml:6: unknown key "cohortNam"; did you mean "cohortName"?`,
		object("ClusterQueue", "sepc: {}"):                                                                           `unknown key "sepc"`,
		object("ClusterQueue", "spec: {queueingStrategy: FIFO}"):                                                     "queueingStrategy must be one of BestEffortFIFO, StrictFIFO",
		object("ClusterQueue", "spec: {concurrentAdmissionPolicy: {mode: x}}"):                                       "concurrent admission is not supported",
		object("Cohort", "spec: {fairSharing: {weight: heavy}}"):                                                     `fairSharing.weight: "heavy" is not a quantity`,
		object("Cohort", "spec: {resourceGroups: [{coveredResources: [cpu], flavors: [{name: f, resources: []}]}]}"): "but coveredResources is",
		object("MultiKueueCluster", ""):                                                                              "name the worker regions in the dispatch block of a queue",
		manifests + object("Pod", ""):                                                                                `Pod "a": this kind does not carry over`,
		object("Cohort", "kind: Topology"):                                                                           `is a "---" missing`,
		bomb:                                                                                                         "more than 2000000 values",
		"a: " + strings.Repeat("[", 100) + strings.Repeat("]", 100):                                                  "levels deep",
	} {
		if set, _, err := kueue.Read("k.yaml", []byte(text), kueue.Units{}); set != nil || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got the error: %v\nwant: %s", err, want)
		}
	}
}

func TestQuantities(t *testing.T) {
	for _, c := range []struct {
		resource, quantity string
		quota, request     int64
	}{
		{"cpu", "2", 2000, 2000}, {"cpu", ".5", 500, 500}, {"cpu", "1500u", 1, 2}, {"cpu", "010", 10000, 10000},
		{"memory", "1G", 953, 954}, {"memory", "1e9", 953, 954}, {"memory", "1Pi", 1 << 30, 1 << 30}, {"pods", "2k", 2000, 2000},
	} {
		quota, _ := kueue.Units{}.Quota(c.resource, c.quantity)
		request, err := kueue.Units{}.Request(c.resource, c.quantity)
		if quota != c.quota || request != c.request || err != nil {
			t.Errorf("%+v: got %d, %d, %v", c, quota, request, err)
		}
	}
	for _, bad := range []string{"", "1GB", "-1", "0.5", "1e99", "1e999999", "1 Gi", "0x10"} {
		if n, err := (kueue.Units{}).Quota("pods", bad); err == nil {
			t.Errorf("%q is read as %d", bad, n)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(manifests)
	f.Add(`{"apiVersion": "v1", "kind": "List", "items": [null, 1, {"kind": "Cohort"}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		set, _, err := kueue.Read("k.yaml", []byte(text), kueue.Units{})
		if (set == nil) == (err == nil) {
			t.Fatalf("got both or neither of a set and the error %v", err)
		} else if set != nil {
			jobspec.SetQueueDefaults(set, "")
			_, _ = jobspec.ValidateQueues(set) // must not panic
		}
	})
}
