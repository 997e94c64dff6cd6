// Package metrics gathers one scrape, and writes it as JSON or for Prometheus.
//
// There is no global registry and no timer. Gauges are read from their source when
// someone asks, so an agent that nobody scrapes measures only its few counters, and
// a series ends with the object that it is about. Names are Nomad's, with dots;
// Prometheus gets underscores.
package metrics

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"github.com/caravan-scheduler/nomad/api/model"
)

func flatten(name string) string { return strings.ReplaceAll(name, ".", "_") }

// Counter counts events, by label.
type Counter struct {
	*prometheus.CounterVec
	name string
}

// NewCounter returns a counter with these labels.
func NewCounter(name, help string, labels ...string) Counter {
	return Counter{prometheus.NewCounterVec(prometheus.CounterOpts{Name: flatten(name), Help: help}, labels), name}
}

// Histogram sorts measurements into buckets, by label.
type Histogram struct {
	*prometheus.HistogramVec
	name string
}

// NewHistogram returns a histogram of n buckets, the first up to least and each four times the last.
func NewHistogram(name, help string, least float64, n int, labels ...string) Histogram {
	opts := prometheus.HistogramOpts{Name: flatten(name), Help: help, Buckets: prometheus.ExponentialBuckets(least, 4, n)}
	return Histogram{prometheus.NewHistogramVec(opts, labels), name}
}

// Cumulative is a [Counter] or a [Histogram].
type Cumulative interface {
	prometheus.Collector
	dottedName() string
}

func (c Counter) dottedName() string   { return c.name }
func (h Histogram) dottedName() string { return h.name }

// Scrape is the metrics of one request.
type Scrape struct {
	host   string
	parts  parts
	dotted map[string]string // by flattened name
	errs   []error
}

// parts is an unchecked collector, since what a scrape holds is not known beforehand.
type parts struct {
	gauges     []prometheus.Metric
	cumulative []Cumulative
}

func (parts) Describe(chan<- *prometheus.Desc) {}

func (p parts) Collect(out chan<- prometheus.Metric) {
	for _, gauge := range p.gauges {
		out <- gauge
	}
	for _, c := range p.cumulative {
		c.Collect(out)
	}
}

// NewScrape starts a scrape of the agent with this name, which labels every series as "host".
func NewScrape(host string) *Scrape { return &Scrape{host: host, dotted: map[string]string{}} }

// Add includes counters and histograms.
func (s *Scrape) Add(all ...Cumulative) {
	for _, c := range all {
		s.dotted[flatten(c.dottedName())], s.parts.cumulative = c.dottedName(), append(s.parts.cumulative, c)
	}
}

// Labels are the labels of a gauge.
type Labels = prometheus.Labels

// Number is what a gauge can hold.
type Number interface {
	~int | ~int64 | ~uint32 | ~uint64 | ~float64
}

// Gauge includes a present value.
func Gauge[N Number](s *Scrape, name, help string, value N, labels Labels) {
	flat, kind := flatten(name), prometheus.GaugeValue
	if strings.HasSuffix(flat, "_total") || strings.HasSuffix(flat, "_count") {
		kind = prometheus.UntypedValue // Prometheus keeps these endings for counts, but Nomad's names have them
	}
	gauge, err := prometheus.NewConstMetric(prometheus.NewDesc(flat, help, nil, labels), kind, float64(value))
	if err != nil {
		s.errs = append(s.errs, fmt.Errorf("%s: %w", name, err))
		return
	}
	s.dotted[flat], s.parts.gauges = name, append(s.parts.gauges, gauge)
}

// Flag includes a gauge that is 1 or 0.
func Flag(s *Scrape, name, help string, on bool, labels Labels) {
	value := 0
	if on {
		value = 1
	}
	Gauge(s, name, help, value, labels)
}

// Gather checks and sorts the series. Those that are sound are returned even beside an error.
func (s *Scrape) Gather() (Families, error) {
	registry := prometheus.NewRegistry()
	registerErr := prometheus.WrapRegistererWith(Labels{"host": s.host}, registry).Register(s.parts)
	families, err := registry.Gather()
	return Families{families, s.dotted}, errors.Join(append(s.errs, registerErr, err)...)
}

// Families is a finished scrape.
type Families struct {
	all    []*dto.MetricFamily
	dotted map[string]string
}

// Only returns the families whose dotted names keep accepts.
func (f Families) Only(keep func(name string) bool) Families {
	f.all = slices.DeleteFunc(slices.Clone(f.all), func(family *dto.MetricFamily) bool { return !keep(f.dotted[family.GetName()]) })
	return f
}

// TextType is the content type of [Families.WriteText].
const TextType = "text/plain; version=0.0.4; charset=utf-8"

// WriteText writes Prometheus's text format.
func (f Families) WriteText(w io.Writer) error {
	for _, family := range f.all {
		if _, err := expfmt.MetricFamilyToText(w, family); err != nil {
			return err
		}
	}
	return nil
}

// Summary returns the form that is sent as JSON.
func (f Families) Summary(now time.Time) *model.Metrics {
	out := &model.Metrics{Timestamp: now.UTC().Round(time.Second).String(), Counters: []model.Total{}, Samples: []model.Total{}}
	for _, family := range f.all {
		name := f.dotted[family.GetName()]
		for _, m := range family.GetMetric() {
			labels := map[string]string{}
			for _, pair := range m.GetLabel() {
				labels[pair.GetName()] = pair.GetValue()
			}
			total := func(count uint64, sum float64) model.Total {
				return model.Total{Name: name, Count: count, Sum: sum, Mean: sum / float64(max(count, 1)), Labels: labels}
			}
			switch family.GetType() {
			case dto.MetricType_COUNTER:
				out.Counters = append(out.Counters, total(uint64(m.GetCounter().GetValue()), m.GetCounter().GetValue()))
			case dto.MetricType_HISTOGRAM:
				out.Samples = append(out.Samples, total(m.GetHistogram().GetSampleCount(), m.GetHistogram().GetSampleSum()))
			case dto.MetricType_GAUGE:
				out.Gauges = append(out.Gauges, model.Gauge{Name: name, Value: m.GetGauge().GetValue(), Labels: labels})
			default:
				out.Gauges = append(out.Gauges, model.Gauge{Name: name, Value: m.GetUntyped().GetValue(), Labels: labels})
			}
		}
	}
	return out
}
