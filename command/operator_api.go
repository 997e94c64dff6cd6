package command

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/command/cli"
)

var operatorAPI = cli.Command{
	Name:    "operator api",
	Args:    "<route>",
	Summary: "Call any route of the HTTP API, with the CLI's address, token and TLS",
	Help:    "Standard input, unless it is a terminal, is the body. The reply is printed as it\narrives. The exit code is 1 if the status is not 2xx.",
	Example: "nomad operator api /v1/jobs\nnomad operator api -X PUT /v1/jobs < job.json",
	Setup: func(f *cli.Flags) cli.Run {
		method := f.String("X", "", "The `method`: by default GET, or POST if there is a body.")
		headers := f.Strings("H", "Add a `header`, written as \"Name: value\".")
		filter := f.String("filter", "", "Filter a list with an `expression`.")
		dryRun := f.Bool("dryrun", false, "Print a curl command that does the same.")
		f.Verbose()
		return func(ctx context.Context, c *cli.Call) error {
			target, err := url.Parse(strings.TrimPrefix(c.Arg(0), c.API.Address()))
			if err != nil || target.Host != "" || target.Scheme != "" {
				return fmt.Errorf("%q is not a path such as /v1/jobs; -address names another agent", c.Arg(0))
			}
			var body []byte
			if !cli.IsTerminal(c.Stdin) && !strings.EqualFold(*method, http.MethodGet) {
				if body, err = c.ReadFile("-"); err != nil {
					return err
				}
			}
			if len(body) > 0 {
				*method = cmp.Or(*method, http.MethodPost)
			}
			route := api.Route{Path: "/" + strings.TrimPrefix(target.EscapedPath(), "/"), Params: target.Query()}
			req, err := c.API.NewRequest(ctx, strings.ToUpper(*method), route.With("filter", *filter), bytes.NewReader(body))
			if err != nil {
				return err
			}
			for _, header := range *headers {
				name, value, ok := strings.Cut(header, ":")
				if !ok {
					return errors.New(`a header is written as "Name: value"`)
				}
				req.Header.Set(strings.TrimSpace(name), strings.TrimSpace(value))
			}
			if *dryRun {
				return c.Done(nil, "%s", curl(req, c.Config().TLS, len(body) > 0))
			}
			return relay(c, req)
		}
	},
}

func relay(c *cli.Call, req *http.Request) error {
	if c.Verbose {
		c.Notef("> %s %s", req.Method, req.URL.Redacted())
	}
	resp, err := c.API.Send(req)
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		return fmt.Errorf("status %d: %w", refusal.StatusCode, err)
	} else if err != nil {
		return err
	}
	defer resp.Body.Close()
	if c.Verbose {
		c.Notef("< %s", resp.Status)
		for _, name := range slices.Sorted(maps.Keys(resp.Header)) {
			c.Notef("< %s: %s", name, cli.Text(resp.Header[name]))
		}
	}
	_, err = io.Copy(c.Stdout, resp.Body)
	return err
}

// curl returns a command line that sends req. It names the token's variable, and not the token.
func curl(req *http.Request, tls api.TLSConfig, hasBody bool) string {
	words := []string{"curl", "-X", req.Method}
	for _, option := range [][2]string{{"--cacert", tls.CACert}, {"--capath", tls.CAPath}, {"--cert", tls.ClientCert}, {"--key", tls.ClientKey}} {
		if option[1] != "" {
			words = append(words, option[:]...)
		}
	}
	if tls.SkipVerify {
		words = append(words, "--insecure")
	}
	if target := *req.URL; tls.ServerName != "" {
		port := cmp.Or(target.Port(), "443")
		req.URL.Host = net.JoinHostPort(tls.ServerName, port)
		words = append(words, "--connect-to", req.URL.Host+":"+net.JoinHostPort(target.Hostname(), port))
	}
	if hasBody {
		words = append(words, "--data-binary", "@-")
	}
	token := ""
	for _, name := range slices.Sorted(maps.Keys(req.Header)) {
		if name == "X-Nomad-Token" {
			token = ` -H "X-Nomad-Token: $NOMAD_TOKEN"`
		} else {
			words = append(words, "-H", name+": "+req.Header.Get(name))
		}
	}
	return cli.ShellJoin(words...) + token + " " + cli.ShellJoin(req.URL.Redacted())
}
