package ui

import "testing"

func TestReasonsBecomeSentencesAndNamesKeepTheirCase(t *testing.T) {
	for reason, want := range map[string]string{
		"it needs 6 GPUs":            "It needs 6 GPUs.",
		"etl.app[0] failed":          "etl.app[0] failed.",
		`Group "app" needs 2 nodes.`: `Group "app" needs 2 nodes.`,
		"":                           "",
	} {
		if got := sentence(reason); got != want {
			t.Errorf("sentence(%q) = %q, want %q", reason, got, want)
		}
	}
}
