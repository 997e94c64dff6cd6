package usagecsv

import (
	"encoding/csv"
	"strings"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
)

func TestUsersTextStaysText(t *testing.T) {
	for name, want := range map[string]string{
		"train": "train", "=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@SUM(A1)": "'@SUM(A1)", " =1": "' =1",
		"\t=1": `\t=1`, "a\r\n=1": `a\r\n=1`, "\x1b[2J": `\x1b[2J`, `a,"b"`: `a,"b"`, "naïve": "naïve",
	} {
		var out strings.Builder
		row := &model.UsageRow{UsageGroup: model.UsageGroup{Namespace: "ns", JobID: name}, UsageTotals: model.UsageTotals{Runs: 2, RunHours: 100, GPUHours: 0.000001}}
		if err := Report(&out, &model.UsageReport{By: []model.UsageKey{model.ByJob}, Rows: []*model.UsageRow{row}}); err != nil {
			t.Fatal(err)
		}
		lines, err := csv.NewReader(strings.NewReader(out.String())).ReadAll()
		if err != nil || len(lines) != 2 {
			t.Fatalf("%q gave %q: %v", name, out.String(), err)
		}
		if got := strings.Join(lines[1][:5], "|"); got != "ns|"+want+"|2|100|0.000001" {
			t.Errorf("%q became %q, want %q", name, got, want)
		}
	}
}
