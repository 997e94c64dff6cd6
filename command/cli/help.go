package cli

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"

	hcli "github.com/hashicorp/cli"
)

// listCommands is the help of "nomad" itself.
func listCommands(commands map[string]hcli.CommandFactory) string {
	var b strings.Builder
	b.WriteString("Usage: nomad [-version] [-help] [-autocomplete-(un)install] <command> [args]\n\nCommands:\n")
	for _, name := range slices.Sorted(maps.Keys(commands)) {
		command, _ := commands[name]() // ours never fail
		fmt.Fprintf(&b, "    %-14s%s\n", name, command.Synopsis())
	}
	b.WriteString("\nTo begin: \"nomad agent -dev\", then \"nomad job init\" and \"nomad job run example.nomad.hcl\".")
	return b.String()
}

func (cmd *Command) usage() string {
	if cmd.Setup == nil {
		return "Usage: nomad " + cmd.Name + " <command> [options] [args]"
	}
	return strings.TrimSpace("Usage: nomad " + cmd.Name + " [options] " + cmd.Args)
}

// description returns the summary, the longer help and the aliases as paragraphs.
func (cmd *Command) description() string {
	text := cmd.Summary + "."
	if cmd.Help != "" {
		text += "\n\n" + strings.TrimSpace(cmd.Help)
	}
	if len(cmd.Aliases) > 0 {
		text += "\n\nAlso: nomad " + strings.Join(cmd.Aliases, ", nomad ")
	}
	return text
}

// option is a flag as help shows it.
type option struct{ form, usage string }

func (cmd *Command) options() (own, general []option) {
	flags, _ := cmd.flags()
	flags.VisitAll(func(f *flag.Flag) {
		value, usage := flag.UnquoteUsage(f)
		o := option{"-" + f.Name, usage}
		if value != "" {
			o.form += "=<" + value + ">"
		}
		if flags.general[f.Name] {
			general = append(general, o) // never with its default, which may be a token
			return
		}
		if !slices.Contains([]string{"", "0", "0s", "false", "[]"}, f.DefValue) {
			o.usage += " Default: " + f.DefValue + "."
		}
		own = append(own, o)
	})
	return own, general
}

func (cmd *Command) help() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s\n\n%s", cmd.usage(), indent(cmd.description()))
	if cmd.Example != "" {
		fmt.Fprintf(&b, "\n\nExample:\n\n%s", indent(cmd.Example))
	}
	section := func(title string, options []option) {
		if cmd.Setup == nil || len(options) == 0 {
			return
		}
		fmt.Fprintf(&b, "\n\n%s:\n", title)
		for _, o := range options {
			fmt.Fprintf(&b, "\n  %-26s %s", o.form, o.usage)
		}
	}
	own, general := cmd.options()
	section("Options", own)
	section("General options", general)
	return b.String()
}

func indent(text string) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	for i, line := range lines {
		if line != "" {
			lines[i] = "  " + line
		}
	}
	return strings.Join(lines, "\n")
}

// Reference returns the manual's reference of the commands, in Markdown.
func Reference(commands []Command) string {
	var b strings.Builder
	escape := strings.NewReplacer("|", `\|`, "<", `\<`, "*", `\*`)
	table := func(options []option) {
		if len(options) > 0 {
			b.WriteString("\n| Option | Meaning |\n|---|---|\n")
		}
		for _, o := range options {
			fmt.Fprintf(&b, "| `%s` | %s |\n", strings.ReplaceAll(o.form, "|", `\|`), escape.Replace(o.usage))
		}
	}
	b.WriteString("## General options\n")
	_, general := new(Command).options()
	table(general)
	for _, cmd := range slices.SortedFunc(slices.Values(commands), func(a, b Command) int { return strings.Compare(a.Name, b.Name) }) {
		level := "##"
		if strings.Contains(cmd.Name, " ") {
			level = "###"
		}
		fmt.Fprintf(&b, "\n%s %s\n\n%s\n", level, escape.Replace(strings.TrimSpace(cmd.Name+" "+cmd.Args)), escape.Replace(cmd.description()))
		if cmd.Example != "" {
			fmt.Fprintf(&b, "\n```sh\n%s\n```\n", strings.TrimSpace(cmd.Example))
		}
		own, _ := cmd.options()
		table(own)
	}
	return b.String()
}
