package cli

import (
	"errors"
	"flag"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/caravan-scheduler/nomad/api"
)

// Flags is the flag set of one command. In a flag's help, a `quoted` word names its value.
type Flags struct {
	*flag.FlagSet

	general             map[string]bool
	config              api.Config
	noColor, forceColor bool
	verbose             bool
	json                bool
	template            string
	filter, pageToken   string
	perPage             int
	// paged says that a list has obeyed those three.
	paged bool
	// dashes says that a "--" ended the flags.
	dashes bool
}

// flags returns the command's own flags together with the general ones.
func (cmd *Command) flags() (*Flags, Run) {
	f := &Flags{FlagSet: flag.NewFlagSet(cmd.Name, flag.ContinueOnError), general: map[string]bool{}}
	f.SetOutput(io.Discard)
	var run Run
	if cmd.Setup != nil {
		run = cmd.Setup(f)
	}
	f.generalFlags(cmd.Local).VisitAll(func(g *flag.Flag) {
		if f.Lookup(g.Name) == nil { // a command may give the name its own meaning
			f.Var(g.Value, g.Name, g.Usage)
			f.general[g.Name] = true
		}
	})
	return f, run
}

func (f *Flags) generalFlags(local bool) *flag.FlagSet {
	set := new(flag.FlagSet)
	set.BoolVar(&f.noColor, "no-color", os.Getenv("NO_COLOR")+os.Getenv("NOMAD_CLI_NO_COLOR") != "", "Print no colours (NO_COLOR, NOMAD_CLI_NO_COLOR).")
	set.BoolVar(&f.forceColor, "force-color", os.Getenv("NOMAD_CLI_FORCE_COLOR") != "", "Print colours even when not on a terminal (NOMAD_CLI_FORCE_COLOR).")
	if local {
		return set
	}
	f.config = api.ConfigFromEnv()
	text := func(value *string, name, usage string) { set.StringVar(value, name, *value, usage) }
	text(&f.config.Address, "address", "The agent's `url` (NOMAD_ADDR), by default "+api.SocketScheme+api.DefaultSocket+" if it is there, or "+api.DefaultAddress+".")
	text(&f.config.Region, "region", "The `region` to ask (NOMAD_REGION), by default the agent's.")
	text(&f.config.Namespace, "namespace", "The `namespace` to work in, or * for all (NOMAD_NAMESPACE).")
	text(&f.config.Token, "token", "The `secret` of an ACL token (NOMAD_TOKEN).")
	text(&f.config.TLS.CACert, "ca-cert", "A PEM `file` of authorities to trust (NOMAD_CACERT).")
	text(&f.config.TLS.CAPath, "ca-path", "A `folder` of such files (NOMAD_CAPATH).")
	text(&f.config.TLS.ClientCert, "client-cert", "The PEM `file` of a client certificate (NOMAD_CLIENT_CERT).")
	text(&f.config.TLS.ClientKey, "client-key", "The PEM `file` of its key (NOMAD_CLIENT_KEY).")
	text(&f.config.TLS.ServerName, "tls-server-name", "The `name` to expect in the agent's certificate (NOMAD_TLS_SERVER_NAME).")
	set.BoolVar(&f.config.TLS.SkipVerify, "tls-skip-verify", f.config.TLS.SkipVerify, "Trust any certificate (NOMAD_SKIP_VERIFY).")
	return set
}

// Verbose adds -verbose, which sets [Call.Verbose] and makes [Call.ID] print IDs whole.
func (f *Flags) Verbose() { f.BoolVar(&f.verbose, "verbose", false, "Show whole IDs and more detail.") }

// Format adds -json and -t, which [Call.Show] and [List] obey.
func (f *Flags) Format() { f.FormatAs("json") }

// FormatAs is [Flags.Format] for a command in which -json has another meaning.
func (f *Flags) FormatAs(jsonFlag string) {
	f.BoolVar(&f.json, jsonFlag, false, "Print JSON.")
	f.StringVar(&f.template, "t", "", "Print with a Go `template`.")
}

// Paging adds -filter, -per-page and -page-token, which [List] obeys.
func (f *Flags) Paging() {
	f.StringVar(&f.filter, "filter", "", "List only what matches an `expression`.")
	f.IntVar(&f.perPage, "per-page", 0, "List at most this `number` of rows.")
	f.StringVar(&f.pageToken, "page-token", "", "Continue a list from this `token`.")
}

// Strings adds a flag that may be repeated.
func (f *Flags) Strings(name, usage string) *[]string {
	values := new([]string)
	f.Func(name, usage+" May be repeated.", func(value string) error {
		*values = append(*values, value)
		return nil
	})
	return values
}

// Pairs adds a key=value flag that may be repeated.
func (f *Flags) Pairs(name, usage string) map[string]string {
	pairs := map[string]string{}
	f.Func(name, usage+" May be repeated.", func(pair string) error {
		key, value, ok := strings.Cut(pair, "=")
		if !ok || key == "" {
			return errors.New("want key=value")
		}
		pairs[key] = value
		return nil
	})
	return pairs
}

// Choice adds a flag that takes one of some words, and is empty unless it is given.
func (f *Flags) Choice(name, usage string, choices ...string) *string {
	chosen := new(string)
	f.Func(name, usage+": `"+strings.Join(choices, "|")+"`.", func(word string) error {
		*chosen = word
		if !slices.Contains(choices, word) {
			return errors.New("want one of " + strings.Join(choices, ", "))
		}
		return nil
	})
	return chosen
}

// Index adds a flag for a Raft index or a version, where zero has a meaning. It
// leaves *target nil unless the flag is given.
func (f *Flags) Index(target **uint64, name, usage string) {
	f.Func(name, usage, func(text string) error {
		value, err := strconv.ParseUint(text, 10, 64)
		if err != nil {
			return errors.New("want a whole number")
		}
		*target = &value
		return nil
	})
}

func (f *Flags) given(name string) (found bool) {
	f.Visit(func(set *flag.Flag) { found = found || set.Name == name })
	return found
}

// parse returns the arguments. Unless verbatim, flags may come after them, up to a "--".
func (f *Flags) parse(line []string, verbatim bool) (args []string, _ error) {
	for len(line) > 0 {
		if err := f.Parse(line); err != nil {
			return nil, err
		}
		rest := f.Args()
		used := len(line) - len(rest)
		f.dashes = used > 0 && line[used-1] == "--"
		if verbatim || len(rest) == 0 || f.dashes {
			args = append(args, rest...)
			break
		}
		args, line = append(args, rest[0]), rest[1:]
	}
	if f.json && f.template != "" {
		return nil, errors.New("-json and -t cannot be used together")
	}
	return args, nil
}
