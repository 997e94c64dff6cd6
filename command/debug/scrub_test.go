package debug

import "testing"

func TestScrubbingKeepsAllButTheSecret(t *testing.T) {
	for _, test := range []struct{ field, value, want string }{
		{"GetterSource", "git@host:repo?ref=v1&sshkey=hush", "git@host:repo?ref=v1&sshkey=<redacted>"},
		{"GetterSource", "https://me:hush@host/a.tgz?sig=hush", "https://<redacted>@host/a.tgz?<redacted>"},
		{"Path", "/health?api_token=hush&full=1", "/health?api_token=<redacted>&full=1"},
		{"Body", "hush", "<redacted>"},
		{"db.pass", "hush", "<redacted>"},
		{"Message", "is own-token valid?", "is <redacted> valid?"},
		{"Key", "gpu", "gpu"},
	} {
		got, err := newScrubber("", "own-token\n").json(map[string]string{test.field: test.value})
		if want := `{"` + test.field + `":"` + test.want + `"}`; err != nil || string(got) != want {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
}
