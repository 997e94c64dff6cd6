package acl

import (
	"reflect"
	"testing"
)

func FuzzPolicy(f *testing.F) {
	f.Add(`namespace "a*" {
  policy       = "read"
  capabilities = ["submit-job"]
  variables { path "a/*" { capabilities = ["write"] } }
}
queue "q" { policy = "write" }
node { policy = "deny" }`)
	f.Add(`{"namespace": {"default": {"variables": {"path": {"a/*": {"capabilities": ["read"]}}}}}, "agent": [{"policy": "write"}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		rules, err := Parse(text)
		// Each server reads a policy for itself.
		if again, errAgain := Parse(text); (err == nil) != (errAgain == nil) || err == nil && !reflect.DeepEqual(rules, again) {
			t.Errorf("read as %v (%v), and then as %v (%v)", rules, err, again, errAgain)
		}
	})
}
