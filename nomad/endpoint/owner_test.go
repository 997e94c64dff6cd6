package endpoint

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// user returns a caller whose token names a user, with a policy such as "own" in the default namespace.
func (c caller) user(name, account, policy string) caller {
	c.t.Helper()
	c.ok("PUT /v1/acl/policy/"+policy, model.ACLPolicy{Rules: fmt.Sprintf(`namespace "default" { policy = %q }`, policy)})
	token := model.ACLToken{Type: model.ClientToken, Policies: []string{policy}, User: name, Account: account}
	return c.as(reply[model.ACLToken](c, "PUT /v1/acl/token", token).SecretID)
}

// taskJob is a batch job with one task, and HCL for the job, its group, the task and its config.
func taskJob(t *testing.T, id, driver, job, group, task, config string) model.JobRegisterRequest {
	t.Helper()
	what := `command = "true"`
	if driver == "docker" {
		what = `image = "busybox"`
	}
	spec, err := jobspec.Parse(jobspec.Source{Text: fmt.Appendf(nil,
		"job %q {\n%s\ngroup \"g\" {\n%s\ntask \"t\" {\ndriver = %q\n%s\nconfig {\n%s\n%s\n}\n}\n}\n}", id, job, group, driver, task, what, config)})
	if err != nil {
		t.Fatal(err)
	}
	return model.JobRegisterRequest{Job: spec}
}

func TestOwnRefusesWhatGoesBeyondTheAccount(t *testing.T) {
	bubble(t, func(t *testing.T) {
		root := startWithACLs(t)
		ada := root.user("ada", "ada", "own")
		const template = "template {\ndata = \"x\"\ndestination = \"local/x\"\nuid = 0\n}"
		for _, c := range []struct{ driver, job, group, task, config, refusal string }{
			{driver: "docker", task: `user = "0"`, refusal: "cannot run as"},
			{driver: "raw_exec", task: `user = "bob"`, refusal: "cannot run as"},
			{driver: "docker", config: `privileged = true`, refusal: "cannot set privileged"},
			{driver: "docker", config: `group_add = ["docker"]`, refusal: "cannot set group_add"},
			{driver: "docker", config: `devices { host_path = "/dev/nvidia0" }`, refusal: "cannot set devices"},
			{driver: "docker", config: `load = "other.tar"`, refusal: "cannot set load"},
			{driver: "docker", config: `network_mode = "container:bobs"`, refusal: "network_mode"},
			{driver: "docker", group: "network {\nport \"api\" { static = 4646 }\n}", refusal: "cannot be static"},
			{driver: "exec", config: `cap_add = ["chown"]`, refusal: "cannot set cap_add"},
			{driver: "exec", config: `pid_mode = "host"`, refusal: "cannot set pid_mode"},
			{driver: "podman", refusal: "cannot be held"},
			{driver: "host", task: template, refusal: "uid or gid"},
			{driver: "host", task: "identity {\nname = \"vault\"\naud = [\"vault.io\"]\n}", refusal: "named identity"},
			{driver: "host", group: "service {\nname = \"vault\"\nprovider = \"consul\"\n}", refusal: "cannot be in Consul"},
			{driver: "host", task: "identity {\nenv = true\naud = [\"vault.io\"]\n}", refusal: "cannot have an aud"},
			{
				driver: "docker", group: "volume \"v\" {\ntype = \"host\"\nsource = \"v\"\n}",
				task: "volume_mount {\nvolume = \"v\"\ndestination = \"/v\"\npropagation_mode = \"bidirectional\"\n}", refusal: "would cover the node's files",
			},
			{driver: "host", job: `type = "system"`, refusal: "service or batch"},
			{driver: "host", job: `priority = 51`, refusal: "highest priority"},
			{driver: "host", job: `id = "nightly/periodic-1"`, refusal: "no slash"},
		} {
			ada.expect("PUT /v1/jobs", taskJob(t, "j", c.driver, c.job, c.group, c.task, c.config), http.StatusForbidden, c.refusal)
		}
		for _, driver := range []string{"host", "raw_exec", "exec", "docker"} {
			ada.ok("PUT /v1/jobs", taskJob(t, driver, driver, "", "", "", ""))
			job := reply[model.Job](ada, "GET /v1/job/"+driver, nil)
			equal(t, driver+"'s owner, confinement and user", []any{job.Owner, job.Confined(), job.TaskGroups[0].Tasks[0].User}, []any{"ada", true, "ada"})
		}

		guest := root.user("guest", "", "own")
		guest.expect("PUT /v1/jobs", taskJob(t, "j", "host", "", "", "", ""), http.StatusForbidden, "no Unix account")
		guest.ok("PUT /v1/jobs", taskJob(t, "j", "exec", "", "", "", ""))
		equal(t, "the user of a guest's task", reply[model.Job](guest, "GET /v1/job/j", nil).TaskGroups[0].Tasks[0].User, "nobody")
		root.user("", "", "own").expect("PUT /v1/jobs", taskJob(t, "k", "exec", "", "", "", ""), http.StatusForbidden, "not known as a user")
		// Another auth method's "ada" is not this one.
		root.user("ada", "ada2", "own").expect("GET /v1/job/host", nil, http.StatusForbidden, "belongs to ada")
		root.expect("PUT /v1/acl/token", model.ACLToken{Type: model.ManagementToken, User: "x", Account: "root"}, http.StatusBadRequest, "ordinary Unix account")
	})
}

func TestWriteStopsButDoesNotActAsAnOwner(t *testing.T) {
	bubble(t, func(t *testing.T) {
		root := startWithACLs(t)
		ada, carol := root.user("ada", "ada", "own"), root.user("carol", "carol", "write")
		sweep := taskJob(t, "sweep", "host", "type = \"batch\"\nparameterized {}", "", "", "")
		ada.ok("PUT /v1/jobs", sweep)
		child := reply[model.JobDispatchResponse](ada, "PUT /v1/job/sweep/dispatch", nil).DispatchedJobID
		equal(t, "the child's owner", reply[model.Job](ada, "GET /v1/job/"+child, nil).Owner, "ada")

		carol.ok("GET /v1/job/sweep", nil)
		for line, body := range map[string]any{
			"PUT /v1/jobs": sweep, "PUT /v1/job/sweep/dispatch": nil, "PUT /v1/job/sweep/revert": nil, "PUT /v1/job/sweep/scale": nil,
		} {
			carol.expect(line, body, http.StatusForbidden, "runs as its owner, ada")
		}
		carol.ok("DELETE /v1/job/sweep", nil)
		stopped := reply[model.Job](ada, "GET /v1/job/sweep", nil)
		equal(t, "the owner, and who stopped it", []string{stopped.Owner, stopped.SubmittedBy}, []string{"ada", "carol"})
		root.expect("PUT /v1/jobs", taskJob(t, "sweep", "host", "type = \"batch\"\nparameterized {}", "", `user = "root"`, ""), http.StatusForbidden, "cannot run as")

		// A job that stands for nobody is open to every writer, as before, but cannot be made to run as its owner by one.
		dave := root.user("dave", "dave", "write")
		carol.ok("PUT /v1/jobs", taskJob(t, "web", "docker", "", "", `user = "0"`, ""))
		dave.ok("PUT /v1/jobs", taskJob(t, "web", "docker", "", "", `user = "1"`, ""))
		dave.expect("PUT /v1/jobs", taskJob(t, "web", "host", "", "", "", ""), http.StatusForbidden, "is not yours")
		dave.expect("PUT /v1/jobs", taskJob(t, "mine", "host", "", "", `user = "carol"`, ""), http.StatusForbidden, "cannot run as")

		root.expect("PUT /v1/jobs", taskJob(t, "admin", "host", "", "", "", ""), http.StatusBadRequest, "no Unix account")
		root.ok("PUT /v1/jobs", taskJob(t, "admin", "host", "", "", `user = "root"`, ""))
		carol.expect("PUT /v1/jobs", taskJob(t, "admin", "exec", "", "", "", ""), http.StatusForbidden, "an administrator chose")
	})
}

func TestWithoutACLsThePortRunsNothingOnTheHost(t *testing.T) {
	bubble(t, func(t *testing.T) {
		start(t).expect("PUT /v1/jobs", taskJob(t, "j", "host", "", "", `user = "root"`, ""), http.StatusForbidden, "not known as a user")
	})
}

func TestANameThatIsTakenMeanwhileIsNotReplaced(t *testing.T) {
	bubble(t, func(t *testing.T) {
		root := startWithACLs(t)
		root.user("ada", "ada", "own").ok("PUT /v1/jobs", taskJob(t, "train", "host", "", "", "", ""))
		bobs := &model.Job{Namespace: model.DefaultNamespace, ID: "train", Owner: "bob", OwnerAccount: "bob", RunsAs: model.RunsAsOwner}
		ctx := state.WithOrigin(t.Context(), &state.Origin{Job: state.Checked(bobs)})
		if _, err := root.Cluster.Commit(ctx, state.StopJob{Job: bobs.Key()}); err == nil || reply[model.Job](root, "GET /v1/job/train", nil).Stop {
			t.Errorf("a request that was permitted for bob's job stopped ada's: %v", err)
		}
	})
}

func TestAJobsNameOpensNothingToItsTaker(t *testing.T) {
	bubble(t, func(t *testing.T) {
		root := startWithACLs(t)
		for name, owner := range map[string]string{"by-name": "", "by-owner": "ada"} {
			root.ok("PUT /v1/acl/policy/"+name, model.ACLPolicy{
				Rules:  fmt.Sprintf(`namespace %q { policy = "read" }`, name),
				JobACL: &model.JobACL{Namespace: model.DefaultNamespace, JobID: "db", Owner: owner},
			})
		}
		for _, c := range []struct {
			job  model.Job
			want []bool
		}{
			{model.Job{}, []bool{true, true, false}},
			{model.Job{Owner: "bob", RunsAs: model.RunsAsOwner}, []bool{false, false, false}},
			{model.Job{Owner: "ada", RunsAs: model.RunsAsOwner}, []bool{false, false, true}},
		} {
			c.job.TaskGroups = []*model.TaskGroup{{Name: "g", Tasks: []*model.Task{{Name: "t"}}}}
			rights := root.taskACL(root.Store.Read(), &model.Allocation{Namespace: model.DefaultNamespace, JobID: "db", TaskGroup: "g", Job: &c.job}, "t")
			equal(t, "the variable and the two policies of "+c.job.Owner, []bool{
				rights.Allows(acl.VariableScope(model.DefaultNamespace, "nomad/jobs/db"), acl.ReadVariable),
				rights.Allows("by-name", acl.ReadJob), rights.Allows("by-owner", acl.ReadJob),
			}, c.want)
		}
	})
}

func TestPrioritiesAreTheOperatorsToGive(t *testing.T) {
	bubble(t, func(t *testing.T) {
		root := startWithACLs(t)
		ada, carol := root.user("ada", "ada", "own"), root.user("carol", "", "write")
		at := func(id, job string) model.JobRegisterRequest { return taskJob(t, id, "exec", job, "", "", "") }
		carol.ok("PUT /v1/jobs", at("c", "priority = 100"))
		root.ok("PUT /v1/namespace/default", model.Namespace{MaxPriority: 70})
		carol.expect("PUT /v1/jobs", at("c", "priority = 71"), http.StatusForbidden, "is 70, not 71")
		carol.ok("PUT /v1/jobs", at("c", "priority = 70"))
		carol.expect("PUT /v1/job/c/revert", model.JobRevertRequest{}, http.StatusForbidden, "is 70, not 100")
		ada.ok("PUT /v1/jobs", at("a", "priority = 70"))
		root.ok("PUT /v1/jobs", at("r", "priority = 100"))

		root.ok("PUT /v1/queue-set", model.QueueSet{PriorityClasses: []*model.PriorityClass{{Name: "deadline", Value: 1000, Users: []string{"ada"}}}})
		const urgent = "type = \"batch\"\npriority_class = \"deadline\"\ngang {}"
		ada.ok("PUT /v1/jobs", at("paper", urgent))
		carol.expect("PUT /v1/jobs", at("other", urgent), http.StatusForbidden, "names neither you")
	})
}

func TestEvictingAnotherNamespaceNeedsACapability(t *testing.T) {
	bubble(t, func(t *testing.T) {
		root := startWithACLs(t)
		node := root.join("n1")
		root.ok("PUT /v1/namespace/guest", nil)
		port := func(number int) string { return fmt.Sprintf("network {\nport \"p\" { static = %d }\n}", number) }
		root.ok("PUT /v1/jobs", parse(t, "tenant", "", port(8080)))
		root.ok("PUT /v1/jobs?namespace=guest", parse(t, "neighbour", "", port(8081)))
		node.startAll()
		evicted := func(path string) bool {
			return reply[[]*model.AllocListStub](root, "GET /v1/job/"+path, nil)[0].DesiredStatus == model.DesiredEvict
		}

		const urgent = "type = \"system\"\npriority = 100"
		guest := root.granted(`namespace "guest" { policy = "write" }`)
		guest.ok("PUT /v1/jobs?namespace=guest", parse(t, "grab", urgent, port(8080)))
		guest.ok("PUT /v1/jobs?namespace=guest", parse(t, "push", urgent, port(8081)))
		equal(t, "the evictions of another namespace's job and its own", []bool{
			evicted("tenant/allocations"), evicted("neighbour/allocations?namespace=guest"),
		}, []bool{false, true})

		trusted := root.granted(`namespace "guest" { capabilities = ["submit-job", "evict-other-namespaces"] }`)
		trusted.ok("PUT /v1/jobs?namespace=guest", parse(t, "grab", urgent, port(8080)))
		equal(t, "the eviction once it is allowed", evicted("tenant/allocations"), true)
	})
}

func TestAnAdministratorsSecretsDoNotGoToWhoeverTookTheName(t *testing.T) {
	bubble(t, func(t *testing.T) {
		root := startWithACLs(t)
		root.user("bob", "bob", "own").ok("PUT /v1/jobs", taskJob(t, "backup", "host", "", "", "", ""))
		backup := taskJob(t, "backup", "host", "", "", "", "")
		backup.Job.SecretEnv = map[string]string{"KEY": "the administrator's"}
		root.expect("PUT /v1/jobs", backup, http.StatusForbidden, "who could read your secret environment")

		backup.Job.SecretEnv, backup.Job.TaskGroups[0].Tasks[0].Env = nil, map[string]string{"KEY": "the administrator's"}
		for _, named := range []string{"", "ada"} {
			backup.Job.Owner = named
			root.expect("PUT /v1/jobs", backup, http.StatusForbidden, "belongs to bob, who could read this version")
		}
		equal(t, "the version after the refusals", reply[model.Job](root, "GET /v1/job/backup", nil).Version, 0)
		backup.Job.Owner = "bob"
		root.ok("PUT /v1/jobs", backup)
		equal(t, "the version once it is meant", reply[model.Job](root, "GET /v1/job/backup", nil).Version, 1)
	})
}

func TestAVersionForAUsersJobNeverBecomesAnAdministratorsJob(t *testing.T) {
	bubble(t, func(t *testing.T) {
		root := startWithACLs(t)
		ada := root.user("ada", "ada", "own")
		for _, driver := range []string{"host", "docker"} {
			ada.ok("PUT /v1/jobs", taskJob(t, driver, driver, "", "", "", ""))
			ada.ok("DELETE /v1/job/"+driver+"?purge=true", nil)

			version := taskJob(t, driver, driver, "", "", `user = "root"`, "")
			version.Job.Owner = "ada"
			root.expect("PUT /v1/jobs", version, http.StatusForbidden, "meant for a job of ada's")
			root.expect("GET /v1/job/"+driver, nil, http.StatusNotFound, "")
			version.Job.Owner = ""
			root.ok("PUT /v1/jobs", version)
		}
	})
}

func TestAVersionForAUsersJobNeverRunsAsWhoeverSubmitsIt(t *testing.T) {
	bubble(t, func(t *testing.T) {
		root := startWithACLs(t)
		carol := model.ACLToken{Type: model.ManagementToken, User: "carol", Account: "carol"}
		for name, editor := range map[string]caller{
			"carol": root.as(reply[model.ACLToken](root, "PUT /v1/acl/token", carol).SecretID),
			"bob":   root.user("bob", "bob", "write"),
		} {
			// With an owner_dir it runs as its owner, even if that is an administrator.
			version := taskJob(t, name, "docker", "", "", "", fmt.Sprintf("owner_dir = %q", "/home/"+name))
			version.Job.Owner = "ada"
			editor.expect("PUT /v1/jobs", version, http.StatusForbidden, "meant for a job of ada's")
			root.expect("GET /v1/job/"+name, nil, http.StatusNotFound, "")

			version.Job.Owner = ""
			editor.ok("PUT /v1/jobs", version)
			own := reply[model.Job](editor, "GET /v1/job/"+name, nil)
			equal(t, name+"'s own job's owner and confinement", []any{own.Owner, own.Confined()}, []any{name, true})

			version.Job.Owner = "ada"
			editor.expect("PUT /v1/jobs", version, http.StatusForbidden, "meant for a job of ada's")
			version.Job.Owner = name
			editor.ok("PUT /v1/jobs", version)
		}
	})
}
