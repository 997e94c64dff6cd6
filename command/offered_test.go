package command

import (
	"flag"
	"regexp"
	"testing"

	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/internal/fixture"
)

var offer = flag.Bool("offer", false, "rewrite the record of what is offered to other programs")

func TestNothingThatWasOfferedIsGone(t *testing.T) {
	offered := fixture.Record{}
	addGoPackages(t, offered)
	for _, cmd := range All() {
		flags := &cli.Flags{FlagSet: flag.NewFlagSet(cmd.Name, flag.ContinueOnError)}
		if cmd.Setup != nil {
			cmd.Setup(flags)
		}
		for _, name := range append([]string{cmd.Name}, cmd.Aliases...) {
			offered.Add("nomad", name)
			flags.VisitAll(func(f *flag.Flag) { offered.Add("nomad "+name, "-"+f.Name) })
		}
	}
	for _, general := range regexp.MustCompile("(?m)^\\| `(-[\\w-]+)").FindAllStringSubmatch(cli.Reference(nil), -1) {
		offered.Add("options of every command", general[1])
	}
	// The agent's TestRouteTable keeps this list equal to what is served.
	routes := string(fixture.Read(t, "../website/docs/http-api.md"))
	for _, route := range regexp.MustCompile("(?m)^\\| `([A-Z]+ /[^`]*)`").FindAllStringSubmatch(routes, -1) {
		offered.Add("routes", regexp.MustCompile(`\{\w+`).ReplaceAllString(route[1], "{"))
	}

	const path = "testdata/offered.txt"
	if *offer {
		offered.Write(t, path)
	}
	offered.Keeps(t, path)
}
