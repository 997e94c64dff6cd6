package mesh

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/hashicorp/consul/api"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// entry is the configuration entry that a job wants for a gateway.
type entry struct {
	state.GatewayEntry
	gateway *model.ConsulGateway
}

func (e entry) key() string { return state.GatewayEntries.KeyOf(&e.GatewayEntry) }

func (e entry) String() string { return fmt.Sprintf("the %s entry %q", e.Kind, e.Name) }

// HasEntries reports whether a job has a gateway that needs a configuration entry.
func HasEntries(job *model.Job) bool {
	return slices.ContainsFunc(job.TaskGroups, func(g *model.TaskGroup) bool { return len(entriesOfGroup(job, g)) > 0 })
}

func entriesOf(job *model.Job) (entries []entry) {
	for _, g := range job.TaskGroups {
		entries = append(entries, entriesOfGroup(job, g)...)
	}
	return entries
}

func entriesOfGroup(job *model.Job, g *model.TaskGroup) (entries []entry) {
	for _, s := range g.Services {
		if !s.HasConfigEntry() {
			continue
		}
		row := state.GatewayEntry{Kind: api.TerminatingGateway, Namespace: g.ConsulNamespace(""), Name: s.Name, Job: job.Key()}
		if s.ConnectRole() == model.ConnectIngress {
			row.Kind = api.IngressGateway
		}
		entries = append(entries, entry{row, s.Connect.Gateway})
	}
	return entries
}

// inConsul returns the entry in Consul's own form.
func (e entry) inConsul(meta map[string]string) api.ConfigEntry {
	if e.Kind == api.TerminatingGateway {
		out := &api.TerminatingGatewayConfigEntry{Kind: e.Kind, Name: e.Name, Meta: meta}
		for _, s := range e.gateway.Terminating.Services {
			out.Services = append(out.Services, api.LinkedService{Name: s.Name, CAFile: s.CAFile, CertFile: s.CertFile, KeyFile: s.KeyFile, SNI: s.SNI})
		}
		return out
	}
	tls := model.Value(e.gateway.Ingress.TLS)
	out := &api.IngressGatewayConfigEntry{Kind: e.Kind, Name: e.Name, Meta: meta, TLS: api.GatewayTLSConfig{
		Enabled: tls.Enabled, TLSMinVersion: tls.TLSMinVersion, TLSMaxVersion: tls.TLSMaxVersion, CipherSuites: tls.CipherSuites, SDS: secretSource(tls.SDS),
	}}
	for _, l := range e.gateway.Ingress.Listeners {
		listener := api.IngressListener{Port: l.Port, Protocol: l.Protocol}
		for _, s := range l.Services {
			listener.Services = append(listener.Services, ingressService(s))
		}
		out.Listeners = append(out.Listeners, listener)
	}
	return out
}

func ingressService(s *model.IngressService) api.IngressService {
	out := api.IngressService{
		Name: s.Name, Hosts: s.Hosts, RequestHeaders: headerChanges(s.RequestHeaders), ResponseHeaders: headerChanges(s.ResponseHeaders),
		MaxConnections: limit(s.MaxConnections), MaxPendingRequests: limit(s.MaxPendingRequests), MaxConcurrentRequests: limit(s.MaxConcurrentRequests),
	}
	if sds := model.Value(s.TLS).SDS; sds != nil {
		out.TLS = &api.GatewayServiceTLSConfig{SDS: secretSource(sds)}
	}
	return out
}

func secretSource(sds *model.GatewaySDS) *api.GatewayTLSSDSConfig {
	if sds == nil {
		return nil
	}
	return &api.GatewayTLSSDSConfig{ClusterName: sds.ClusterName, CertResource: sds.CertResource}
}

func headerChanges(h *model.HeaderChanges) *api.HTTPHeaderModifiers {
	if h == nil {
		return nil
	}
	return &api.HTTPHeaderModifiers{Add: h.Add, Set: h.Set, Remove: h.Remove}
}

// limit leaves out zero, which to Consul means its default too.
func limit(value *int) *uint32 {
	if model.Value(value) == 0 {
		return nil
	}
	return new(uint32(*value))
}

// sameSettings reports whether two entries of one name say the same, whoever wrote them.
func sameSettings(a, b api.ConfigEntry) bool { return bytes.Equal(settingsOf(a), settingsOf(b)) }

func settingsOf(e api.ConfigEntry) []byte {
	text, _ := json.Marshal(e) // an entry holds only plain values
	var document any
	_ = json.Unmarshal(text, &document) // it was just written
	if fields, ok := document.(map[string]any); ok {
		for _, name := range []string{"Meta", "CreateIndex", "ModifyIndex"} {
			delete(fields, name)
		}
	}
	dropImplied(document, e.GetNamespace())
	text, _ = json.Marshal(document)
	return text
}

// dropImplied removes what Consul fills in by itself: empty values, and the namespace and partition of the entry.
func dropImplied(document any, namespace string) {
	switch document := document.(type) {
	case []any:
		for _, element := range document {
			dropImplied(element, namespace)
		}
	case map[string]any:
		for name, value := range document {
			list, isList := value.([]any)
			if value == nil || isList && len(list) == 0 || name == "Partition" || name == "Namespace" && value == any(namespace) {
				delete(document, name)
			}
			dropImplied(value, namespace)
		}
	}
}
