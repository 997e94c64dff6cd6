package client

import "github.com/caravan-scheduler/nomad/internal/wire/httpapi"

// Routes returns the table of what [Client.Handler] serves to users.
func (c *Client) Routes() []httpapi.Route { return c.mux.Routes() }
