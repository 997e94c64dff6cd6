package agent

import (
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/internal/metrics"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
)

// Telemetry says which metrics an agent offers.
type Telemetry struct {
	// PrometheusMetrics is on by default, since it costs nothing until it is used.
	PrometheusMetrics        bool `hcl:"prometheus_metrics,optional"`
	PublishNodeMetrics       bool `hcl:"publish_node_metrics,optional"`
	PublishAllocationMetrics bool `hcl:"publish_allocation_metrics,optional"`
	// PrefixFilter holds the starts of dotted names, each after "+" to offer those metrics or "-" to leave them out.
	// The longest that matches decides, and FilterDefault, which is on unless it is set, if none does.
	PrefixFilter  []string `hcl:"prefix_filter,optional"`
	FilterDefault *bool    `hcl:"filter_default,optional"`
}

func (t *Telemetry) check() error {
	for _, rule := range t.PrefixFilter {
		if !strings.HasPrefix(rule, "+") && !strings.HasPrefix(rule, "-") {
			return fmt.Errorf(`telemetry.prefix_filter: %q must start with "+" or "-"`, rule)
		}
	}
	return nil
}

func (t *Telemetry) offers(name string) bool {
	offered, longest := t.FilterDefault == nil || *t.FilterDefault, 0
	for _, rule := range t.PrefixFilter {
		if strings.HasPrefix(name, rule[1:]) && (len(rule) > longest || len(rule) == longest && rule[0] == '-') {
			offered, longest = rule[0] == '+', len(rule)
		}
	}
	return offered
}

func (a *agent) metrics(w http.ResponseWriter, r *httpapi.Request) error {
	format, offered := r.Param("format"), a.cfg.Telemetry
	switch {
	case format != "" && format != "json" && format != "prometheus":
		return httpapi.BadRequest(`format must be "json" or "prometheus", not %q`, format)
	case format == "prometheus" && !offered.PrometheusMetrics:
		return httpapi.Errorf(http.StatusUnsupportedMediaType, "this agent has telemetry.prometheus_metrics = false")
	}
	scrape := metrics.NewScrape(a.cfg.NodeName)
	collectRuntime(scrape)
	if a.server != nil {
		a.server.Collect(r.Context(), scrape)
	}
	if a.client != nil {
		metrics.Flag(scrape, "nomad.client.connected", "Whether the node is in touch with a server.", a.client.Healthy(), nil)
		if offered.PublishNodeMetrics {
			a.client.CollectNode(r, scrape)
		}
		if offered.PublishAllocationMetrics {
			a.client.CollectAllocs(r, scrape)
		}
	}
	families, err := scrape.Gather()
	if err != nil {
		a.log.Warn("some metrics were left out", "error", err)
	}
	families = families.Only(offered.offers)
	if format != "prometheus" {
		return r.Reply(w, http.StatusOK, families.Summary(time.Now()))
	}
	w.Header().Set("Content-Type", metrics.TextType)
	_ = families.WriteText(w) // a caller that has left needs no answer
	return nil
}

func collectRuntime(s *metrics.Scrape) {
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	metrics.Gauge(s, "nomad.runtime.num_goroutines", "Goroutines of the agent.", runtime.NumGoroutine(), nil)
	metrics.Gauge(s, "nomad.runtime.alloc_bytes", "Memory that its objects take.", m.Alloc, nil)
	metrics.Gauge(s, "nomad.runtime.sys_bytes", "Memory that it has had from the system.", m.Sys, nil)
	metrics.Gauge(s, "nomad.runtime.heap_objects", "Objects on its heap.", m.HeapObjects, nil)
	metrics.Gauge(s, "nomad.runtime.malloc_count", "Objects that it has ever made.", m.Mallocs, nil)
	metrics.Gauge(s, "nomad.runtime.free_count", "Objects that it has ever freed.", m.Frees, nil)
	metrics.Gauge(s, "nomad.runtime.total_gc_runs", "Garbage collections that it has run.", m.NumGC, nil)
}
