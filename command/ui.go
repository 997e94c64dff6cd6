package command

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/agent"
	"github.com/caravan-scheduler/nomad/command/cli"
)

// uiPages is where the web UI shows each kind of object.
var uiPages = map[model.SearchContext]string{
	model.SearchJobs:   "/ui/jobs/",
	model.SearchAllocs: "/ui/allocations/",
	model.SearchNodes:  "/ui/clients/",
}

var uiCommand = cli.Command{
	Name:    "ui",
	Args:    "[id]",
	Summary: "Open the web UI, at a job, allocation or node if one is named",
	Example: "nomad ui web\nnomad ui -show-url -authenticate",
	Setup: func(f *cli.Flags) cli.Run {
		showURL := f.Bool("show-url", false, "Print the URL, and open no browser.")
		authenticate := f.Bool("authenticate", false, "Sign in with a one-time stand-in for the token in use.")
		return func(ctx context.Context, c *cli.Call) error {
			page, params := "/ui/", url.Values{}
			if len(c.Args) > 0 {
				kind, id, err := identify(ctx, c, uiPages)
				if err != nil {
					return err
				}
				page = uiPages[kind] + url.PathEscape(id)
			}
			if *authenticate {
				token, err := c.API.NewOneTimeToken(ctx)
				if err != nil {
					return err
				}
				params.Set("ott", token.OneTimeSecretID)
			}
			for name, value := range map[string]string{"namespace": c.API.CurrentNamespace(), "region": c.API.CurrentRegion()} {
				if value != "" {
					params.Set(name, value)
				}
			}
			root, err := webAddress(ctx, c.API)
			if err != nil {
				return err
			}
			address := strings.TrimSuffix(root+page+"?"+params.Encode(), "?")
			if *showURL {
				return c.Done(nil, "URL for web UI: %s", address)
			}
			if err := openInBrowser(address, *authenticate); err != nil {
				return fmt.Errorf("no browser could be started for %s: %w", address, err)
			}
			return c.Done(nil, "Opening %s", address)
		}
	},
}

// webAddress returns where a browser reaches the agent. It cannot use a socket, so then the agent is asked.
func webAddress(ctx context.Context, client *api.Client) (string, error) {
	if !strings.HasPrefix(client.Address(), api.SocketScheme) {
		return client.Address(), nil
	}
	reply, err := client.Do(ctx, http.MethodGet, api.V1("regions"), nil)
	if err != nil {
		return "", err
	}
	return reply.Header.Get(agent.HeaderWebAddress), reply.Body.Close()
}

func openInBrowser(address string, secret bool) error {
	if secret {
		return cli.OpenPrivately(address)
	}
	return cli.Browser(address).Start()
}
