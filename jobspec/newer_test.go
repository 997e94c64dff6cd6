package jobspec_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/caravan-scheduler/nomad/jobspec"
)

func jobWith(group, task, config string) jobspec.Source {
	return jobspec.Source{Text: fmt.Appendf(nil, `job "j" {
  group "g" {
    %s
    task "t" {
      driver = "raw_exec"
      %s
      config {
        command = "true"
        %s
      }
    }
  }
}`, group, task, config)}
}

func TestWhatAFileDoesNotSetIsPrintedAsNull(t *testing.T) {
	text, err := jobspec.ParseToJSON(jobWith("ephemeral_disk { sticky = false }", "resources { memory_max = 0 }\nkill_timeout = \"2000000h1ns\"", ""))
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		`"Namespace":null`, `"Region":null`, `"Priority":null`, `"Cores":null`, `"Migrate":null,"SizeMB":null,"Sticky":false`,
		`"MemoryMaxMB":0`, `"Leader":false`, `"User":""`, `"KillTimeout":7200000000000000001`,
	} {
		if !strings.Contains(string(text), want) {
			t.Errorf("%s is missing from %s", want, text)
		}
	}
}

func TestNomadsNewerKeysAreNeverTakenForMistakes(t *testing.T) {
	for _, c := range []struct{ group, task, config, want string }{
		{task: `secret "a" { provider = "vault" }`, want: `refused: group "g" > task "t" > secret`},
		{group: `secret "a" { provider = "vault" }`, want: `refused: group "g" > task "t" > secret`},
		{group: "volume \"v\" {\ntype = \"host\"\nsource = \"s\"\naccess_mode = \"single-node-single-writer\"\n}", want: "dynamic host volumes are a feature of Nomad"},
		{group: "volume \"v\" {\ntype = \"host\"\nsource = \"s\"\naccess_mode = \"single-node-writer\"\n}", want: "errors: <nil> warnings: []"},
		{task: `vault { cluster = "prod" }`, want: "errors: <nil> warnings: []"},
		{task: `consul { cluster = "prod" }`, want: "a feature of Nomad Enterprise"},
		{task: `resources { secrets = 5 }`, want: "resources > secrets"},
		{group: "network {\nport \"a\" {\nstatic = 80\nignore_collision = true\n}\n}", want: "ignore_collision"},
		{config: `denied_envvars = ["A"]`, want: "denied_envvars is a feature of Nomad that Caravan lacks"},
		{task: `resources { memory_max = -1 }`, want: "a feature of Nomad"},
		{task: `resources { disk = 300 }`, want: "errors: <nil> warnings: [group \"g\" > task \"t\" > resources > disk is obsolete"},
		{task: "restart {\nattempts = 90\ndelay = \"45s\"\n}", want: "errors: <nil> warnings: [group \"g\" > task \"t\" > restart: 90 attempts"},
		{config: `work_dir = "here"`, want: "absolute path"},
		{task: `action "a b" {}`, want: "command is missing"},
		{group: "max_client_disconnect = \"1h\"\ndisconnect { lost_after = \"2h\" }", want: "differ; set only one"},
		{group: "disconnect {\nlost_after = \"2h\"\nstop_on_client_after = \"1h\"\n}", want: "set either lost_after or stop_on_client_after"},
	} {
		job, err := jobspec.Parse(jobWith(c.group, c.task, c.config))
		if err != nil {
			t.Error(err)
			continue
		}
		jobspec.SetDefaults(job)
		warnings, err := jobspec.Validate(job)
		got := fmt.Sprintf("errors: %v warnings: %v refused: %s", err, warnings, strings.Join(jobspec.Unsupported(job), ", "))
		if !strings.Contains(got, c.want) {
			t.Errorf("%s%s%s gives %s, want %s", c.group, c.task, c.config, got, c.want)
		}
	}
}

func TestTheNewerFunctions(t *testing.T) {
	for expression, want := range map[string]string{
		`[startswith("abc", "a"), endswith("abc", "a"), strcontains("abc", "b")]`:      `[true,false,true]`,
		`[alltrue([]), alltrue([true, "false"]), anytrue([]), anytrue([false, true])]`: `[true,false,false,true]`,
		`[sum([1, 2.5, "3"]), one(["a"]), one([]) == null, can(one([1, 2]))]`:          `[6.5,"a",true,false]`,
		`[regex("[0-9]+", "a12"), regexall("[0-9]", "a12"), setsubtract([1, 2], [2])]`: `["12",["1","2"],[1]]`,
		`filemd5("/dev/null")`: `"d41d8cd98f00b204e9800998ecf8427e"`,
	} {
		source := jobWith("meta { a = jsonencode("+expression+") }", "", "")
		source.AllowFiles = true
		job, err := jobspec.Parse(source)
		if err != nil {
			t.Error(err)
		} else if got := job.TaskGroups[0].Meta["a"]; got != want {
			t.Errorf("%s gives %s, want %s", expression, got, want)
		}
	}
}

// exported has what Nomad 1.10 adds to a job with a bridge, a service and a template, as "job inspect" prints it.
const exported = `{"Job": {
  "ID": "web", "ConsulNamespace": "", "VaultNamespace": "", "NomadTokenID": "a1", "UI": null, "VersionTag": {"Name": "v1"},
  "TaskGroups": [{
    "Name": "g", "PreventRescheduleOnLost": false, "Consul": {"Namespace": "", "Cluster": "default", "Partition": ""},
    "Disconnect": {"LostAfter": 0, "StopOnClientAfter": null, "Replace": true, "Reconcile": "best_score"},
    "Constraints": [{"LTarget": "${attr.plugins.cni.version.bridge}", "RTarget": ">= 0.4.0", "Operand": "semver"}],
    "Networks": [{"Mode": "bridge", "CNI": null, "MBits": 0, "DynamicPorts": [{"Label": "p", "Value": 0, "IgnoreCollision": false}]}],
    "Services": [{"Name": "web", "Cluster": "default", "Kind": "", "Weights": {"Passing": 1, "Warning": 1}, "Identity": null}],
    "Tasks": [{
      "Name": "t", "Driver": "exec", "Config": {"command": "true"}, "Actions": null, "Schedule": null,
      "Identity": {"Name": "default", "Audience": ["nomadproject.io"], "Env": false, "File": false, "TTL": 0},
      "Resources": {"Cores": 0, "DiskMB": 0, "IOPS": 0, "NUMA": null, "SecretsMB": 0},
      "Artifacts": [{"GetterSource": "https://example.com/a", "GetterInsecure": false, "Chown": false}],
      "Templates": [{"EmbeddedTmpl": "a", "DestPath": "local/a", "Once": false, "VaultGrace": 0}]
    }]
  }]
}}`

func TestAJobExportedFromANewerNomadIsTakenAsItIs(t *testing.T) {
	job, err := jobspec.Parse(jobspec.Source{Text: []byte(exported)})
	if err != nil {
		t.Fatal(err)
	}
	jobspec.SetDefaults(job)
	warnings, err := jobspec.Validate(job)
	if refused := jobspec.Unsupported(job); err != nil || len(warnings)+len(refused) > 0 {
		t.Errorf("errors: %v, warnings: %q, refused: %q", err, warnings, refused)
	}
	if g := job.TaskGroups[0]; len(g.Constraints) > 0 || g.MaxClientDisconnect != nil {
		t.Errorf("no node could take the group, or it would not be lost with its node: %+v", g)
	}
}

func TestAnIdentityCannotNameAService(t *testing.T) {
	_, err := jobspec.Parse(jobWith(`service {
 identity { service_name = "other" }
}`, "", ""))
	if err == nil || !strings.Contains(err.Error(), "Nomad's servers fill it in") {
		t.Errorf("got %v, want the key to be known and refused", err)
	}
}
