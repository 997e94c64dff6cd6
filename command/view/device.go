package view

import (
	"fmt"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

// DeviceStats prints a section of devices' readings: each one's summary, or with all everything.
func DeviceStats(c *cli.Call, groups []*model.DeviceGroupStats, all bool) {
	readings := map[string]string{}
	for _, group := range groups {
		for id, stats := range group.InstanceStats {
			name := fmt.Sprintf("%s/%s/%s[%s]", group.Vendor, group.Type, group.Name, id)
			readings[name] = statText(stats.Summary)
			if all {
				flatten(readings, name+" ", stats.Stats)
			}
		}
	}
	cli.MapSection(c, "Device Utilization", readings)
}

func flatten(readings map[string]string, prefix string, object *model.StatObject) {
	if object == nil {
		return
	}
	for name, value := range object.Attributes {
		readings[prefix+name] = statText(value)
	}
	for name, nested := range object.Nested {
		flatten(readings, prefix+name+".", nested)
	}
}

func statText(v *model.StatValue) string {
	if v == nil {
		return ""
	}
	text := cli.Text(v.FloatNumeratorVal) + cli.Text(v.IntNumeratorVal) + cli.Text(v.StringVal) + cli.Text(v.BoolVal)
	if total := cli.Text(v.FloatDenominatorVal) + cli.Text(v.IntDenominatorVal); total != "" {
		text += " / " + total
	}
	return strings.TrimSpace(text + " " + v.Unit)
}
