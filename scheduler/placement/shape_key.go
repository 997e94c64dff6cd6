package placement

import (
	"strconv"

	"github.com/caravan-scheduler/nomad/api/model"
)

// This file writes the key by which equal shapes are known.

// key writes out everything that the shape holds. It runs for every job, so it
// does without reflection.
func (s *Shape) key(group *model.TaskGroup) string {
	k := make(keyWriter, 0, 256)
	k.text("at", s.pool).text(s.datacenters...).text("by").text(s.drivers...).text("via").text(s.networkModes...)
	k.numbers(s.need.DiskMB, int(s.distinctHosts), int(s.sharing)).rules("if", s.constraints).rules("rather", s.affinities)
	for _, task := range group.Tasks {
		given := s.tasks[task.Name]
		k.text("task", task.Name, string(given.Stage)).numbers(given.CPU.Shares, task.Resources.Cores, given.Memory.MemoryMB, given.Memory.MemoryMaxMB)
	}
	for _, t := range s.tolerations {
		k.text("bear", t.Key, t.Operator, t.Value, string(t.Effect))
	}
	for _, v := range s.volumes {
		k.text("volume", v.Source, strconv.FormatBool(v.ReadOnly), strconv.FormatBool(v.PerAlloc))
	}
	for _, v := range s.csiVolumes {
		k.text("csi", s.namespace, v.Source, v.AccessMode, v.AttachmentMode, strconv.FormatBool(v.ReadOnly), strconv.FormatBool(v.PerAlloc))
	}
	for _, d := range s.distinct {
		k.text("distinct", d.target).numbers(d.limit, int(d.scope))
	}
	for _, spread := range s.spreads {
		k.text("spread", spread.Attribute).numbers(*spread.Weight)
		for _, target := range spread.SpreadTarget {
			k.text(target.Value).numbers(target.Percent)
		}
	}
	for _, p := range s.ports {
		k.text("port", p.Label, p.task, p.HostNetwork).numbers(p.Value, p.To)
	}
	for _, d := range s.devices {
		d.writeKey(&k)
	}
	k.reservations("barred", s.barredBy)
	k.reservations("welcome", s.welcomedBy)
	return string(k)
}

type keyWriter []byte

func (k *keyWriter) text(values ...string) *keyWriter {
	for _, value := range values {
		*k = append(*k.numbers(len(value)), value...)
	}
	return k
}

func (k *keyWriter) numbers(values ...int) *keyWriter {
	for _, value := range values {
		*k = append(strconv.AppendInt(*k, int64(value), 10), ':')
	}
	return k
}

func (k *keyWriter) rules(label string, rules []*rule) *keyWriter {
	for _, r := range rules {
		k.text(label, r.LTarget, r.Operand, r.RTarget).numbers(int(r.weight * 1e6))
	}
	return k
}
