package command

import (
	"context"
	"fmt"
	"net/url"
	"strings"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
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
			agent := c.API.Address()
			if strings.HasPrefix(agent, api.SocketScheme) { // a browser cannot use it
				agent = api.DefaultAddress
			}
			address := strings.TrimSuffix(agent+page+"?"+params.Encode(), "?")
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

func openInBrowser(address string, secret bool) error {
	if secret {
		return cli.OpenPrivately(address)
	}
	return cli.Browser(address).Start()
}
