package hostenv

import (
	"strings"
	"testing"
)

func TestIsSecret(t *testing.T) {
	for names, want := range map[string]bool{
		"NOMAD_TOKEN CONSUL_HTTP_TOKEN CONSUL_HTTP_AUTH VAULT_TOKEN NOMAD_LICENSE NOMAD_CLIENT_KEY AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY " +
			"GOOGLE_APPLICATION_CREDENTIALS AZURE_CLIENT_SECRET PGPASSWORD github_token DB_PASS MYSQL_PWD secretKey privateKey": true,
		"PWD OLDPWD COMPASS PATH HOME LANG NOMAD_ADDR TOKENIZERS_PARALLELISM GIT_AUTHOR_NAME KEYBOARD MONKEY LD_LIBRARY_PATH": false,
	} {
		for _, name := range strings.Fields(names) {
			if IsSecret(name) != want {
				t.Errorf("IsSecret(%q) = %t", name, !want)
			}
		}
	}
}
