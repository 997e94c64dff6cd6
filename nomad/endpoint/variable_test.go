package endpoint

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
	"github.com/caravan-scheduler/nomad/nomad/keyring"
)

func items(password string) model.Variable {
	return model.Variable{Items: map[string]string{"password": password}}
}

func TestVariablesAreSealedInTheLogAndInSnapshots(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		first := reply[model.Variable](c, "PUT /v1/var/db/main?cas=0", items("hunter2"))
		var snapshot bytes.Buffer
		if err := c.Store.Save(&snapshot); err != nil {
			t.Fatal(err)
		}
		oldKey := reply[[]model.RootKeyMeta](c, "GET /v1/operator/keyring/keys", nil)[0].KeyID
		key, err := os.ReadFile(filepath.Join(c.Keys.Dir, oldKey+".key"))
		if err != nil {
			t.Fatal(err)
		}
		for _, stored := range []string{snapshot.String(), c.Cluster.(*soleServer).log.String()} {
			if !strings.Contains(stored, "db/main") || strings.Contains(stored, "hunter2") || strings.Contains(stored, "password") || strings.Contains(stored, string(key)) {
				t.Fatal("what is stored should hold the path, but no item and no key")
			}
		}
		if err := start(t).Keys.CheckRestorable(c.Store.Read()); err == nil || !strings.Contains(err.Error(), oldKey+".key") {
			t.Errorf("a cluster without the key would restore: %v", err)
		}

		c.ok("PUT /v1/operator/keyring/rotate", nil)
		c.expect("DELETE /v1/operator/keyring/key/"+oldKey, nil, 400, "still encrypts db/main")
		c.ok("PUT /v1/operator/keyring/rotate?full=true", nil)
		c.ok("DELETE /v1/operator/keyring/key/"+oldKey, nil)
		equal(t, "variable after rotation", reply[model.Variable](c, "GET /v1/var/db/main", nil), first)
	})
}

func TestServersPassKeysToEachOther(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		follower := func() *keyring.Keyring {
			return &keyring.Keyring{Dir: t.TempDir(), Store: c.Store, Peers: func() []http.RoundTripper { return nil }}
		}
		early, late, broken := follower(), follower(), inProcess{http.NotFoundHandler()}
		c.Keys.Peers = func() []http.RoundTripper { return []http.RoundTripper{broken, broken} }
		c.expect("PUT /v1/var/a", items("x"), 500, "too few servers")
		c.Keys.Peers = func() []http.RoundTripper { return []http.RoundTripper{broken, inProcess{early}} }
		c.ok("PUT /v1/var/a", items("x"))

		late.Peers = c.Keys.Peers
		go late.Run(t.Context())
		c.pass(0)
		for _, k := range []*keyring.Keyring{early, late} {
			restarted := keyring.Keyring{Dir: k.Dir}
			if err := restarted.CheckRestorable(c.Store.Read()); err != nil {
				t.Error(err)
			}
		}
	})
}

func TestVariableWritesAreChecked(t *testing.T) {
	bubble(t, func(t *testing.T) {
		root := startWithACLs(t)
		root.ok("PUT /v1/var/db/main", items("hunter2"))
		root.ok("PUT /v1/var/elsewhere", items("x"))
		root.expect("PUT /v1/var/db/main?cas=0", items("lost"), 409, "hunter2")
		root.expect("DELETE /v1/var/db/main?cas=1", nil, 409, "hunter2")
		root.expect("PUT /v1/var/a.b", items("x"), 400, "letters, digits")
		root.expect("PUT /v1/var/nomad/mine", items("x"), 400, "nomad/jobs")
		root.expect("PUT /v1/var/big", items(strings.Repeat("x", maxVariableBytes)), 400, "the limit is")
		root.expect("PUT /v1/var/empty", `{}`, 400, "at least one item")

		writer := root.granted(`namespace "default" { variables { path "db/*" { capabilities = ["write"] } } }`)
		if text := writer.expect("PUT /v1/var/db/main?cas=0", items("lost"), 409, "ModifyIndex"); strings.Contains(text, "hunter2") {
			t.Error("a conflict showed the items to one who may only write")
		}
		listed := reply[[]model.Variable](writer, "GET /v1/vars", nil)
		equal(t, "list", []any{len(listed), listed[0].Path, len(listed[0].Items)}, []any{1, "db/main", 0})
	})
}

func TestATaskHasItsOwnRightsWhileItLives(t *testing.T) {
	bubble(t, func(t *testing.T) {
		root := startWithACLs(t)
		n := root.join("n1")
		for _, path := range []string{"nomad/jobs/web", "nomad/jobs/web/app/main", "nomad/jobs/web/app/other", "nomad/jobs/db", "shared"} {
			root.ok("PUT /v1/var/"+path, items("x"))
		}
		paths := func(job string) (caller, []string) {
			root.run(job, batch, "")
			q := nodeproto.TaskQuery{AllocID: root.allocs(job, live)[0].ID, Task: "main"}
			var seen []string
			for _, v := range ask(n, nodeproto.ListVariables, q).Variables {
				seen = append(seen, v.Path)
			}
			return root.as(ask(n, nodeproto.SignIdentity, q).Token), seen
		}
		_, seen := paths("*")
		equal(t, "paths of a job named like a pattern", seen, nil)
		task, seen := paths("web")
		equal(t, "paths", seen, []string{"nomad/jobs/web", "nomad/jobs/web/app/main"})

		task.ok("GET /v1/var/nomad/jobs/web", nil)
		task.ok("GET /v1/services", nil)
		task.expect("PUT /v1/var/nomad/jobs/web", items("y"), 403, "")
		task.expect("GET /v1/jobs", nil, 403, "")
		task.expect("GET /v1/var/shared", nil, 403, "")
		root.ok("PUT /v1/acl/policy/shared", model.ACLPolicy{
			Rules:  `namespace "default" { variables { path "shared" { capabilities = ["read"] } } }`,
			JobACL: &model.JobACL{Namespace: "default", JobID: "web", Group: "app"},
		})
		task.ok("GET /v1/var/shared", nil)

		parts := strings.Split(task.token, ".")
		claims := fmt.Sprintf(`{"nomad_allocation_id": %q, "nomad_task": "other"}`, root.allocs("web", live)[0].ID)
		forged := parts[0] + "." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + "." + parts[2]
		root.as(forged).expect("GET /v1/var/nomad/jobs/web/app/other", nil, 403, "not found")

		n.finish("web")
		task.expect("GET /v1/var/nomad/jobs/web", nil, 403, "expired")
	})
}
