package api

import (
	"context"
	"io"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Metrics reads the metrics of the agent that answers.
func (c *Client) Metrics() Query[*model.Metrics] { return NewQuery[*model.Metrics](c, V1("metrics")) }

// PrometheusMetrics opens them in Prometheus's text format.
func (c *Client) PrometheusMetrics(ctx context.Context) (io.ReadCloser, error) {
	return c.Open(ctx, V1("metrics").With("format", "prometheus"))
}
