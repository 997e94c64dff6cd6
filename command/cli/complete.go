package cli

import (
	"cmp"
	"context"
	"flag"
	"os"
	"strings"
	"time"

	"github.com/posener/complete"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
)

// searchContexts maps the placeholders of usage lines to what is searched to complete them.
var searchContexts = map[string]model.SearchContext{
	"job":        model.SearchJobs,
	"allocation": model.SearchAllocs,
	"node":       model.SearchNodes,
	"evaluation": model.SearchEvals,
	"deployment": model.SearchDeployments,
	"namespace":  model.SearchNamespaces,
	"pool":       model.SearchNodePools,
	"variable":   model.SearchVariables,
	"volume":     model.SearchVolumes,
	"plugin":     model.SearchPlugins,
	"policy-id":  model.SearchScalingPolicies,
	"id":         model.SearchAll,
}

// listed maps other placeholders to the route that lists their objects, and the field that names one.
var listed = map[string]struct{ route, field string }{
	"queue":    {"queues", "Name"},
	"policy":   {"acl/policies", "Name"},
	"role-id":  {"acl/roles", "ID"},
	"accessor": {"acl/tokens", "AccessorID"},
}

// completionPatience keeps the shell responsive when the agent is not.
const completionPatience = 2 * time.Second

func (r *runner) AutocompleteArgs() complete.Predictor {
	first, _, _ := strings.Cut(r.Args, " ")
	return r.predictor(strings.Trim(first, "<>[]."))
}

func (r *runner) AutocompleteFlags() complete.Flags {
	if r.Setup == nil {
		return nil
	}
	predictors := complete.Flags{}
	flags, _ := r.flags()
	flags.VisitAll(func(f *flag.Flag) {
		predictors["-"+f.Name] = complete.PredictNothing
		if value, _ := flag.UnquoteUsage(f); value != "" {
			predictors["-"+f.Name] = r.predictor(value)
		}
	})
	return predictors
}

func (r *runner) predictor(placeholder string) complete.Predictor {
	switch {
	case placeholder == "file" || placeholder == "path":
		return complete.PredictFiles("*")
	case placeholder == "folder":
		return complete.PredictDirs("*")
	case searchContexts[placeholder] == "" && listed[placeholder].route == "":
		return complete.PredictAnything
	}
	return complete.PredictFunc(func(typed complete.Args) []string {
		// A half-typed line seldom parses, but the flags before the fault say which agent to ask.
		flags, _ := r.flags()
		_, _ = flags.parse(strings.Fields(os.Getenv("COMP_LINE")), false)
		findAgent(&flags.config)
		client, err := api.New(flags.config)
		if err != nil {
			return nil
		}
		ctx, cancel := context.WithTimeout(r.ctx, completionPatience)
		defer cancel()
		ids := liveIDs(ctx, client, placeholder, typed.Last)
		for i, id := range ids {
			ids[i] = cleanLine(id)
		}
		return ids
	})
}

// liveIDs asks the cluster what a prefix may stand for. A failure offers nothing.
func liveIDs(ctx context.Context, client *api.Client, placeholder, prefix string) (ids []string) {
	if list, ok := listed[placeholder]; ok {
		rows, _ := api.NewQuery[[]map[string]any](client, api.V1(strings.Split(list.route, "/")...)).Get(ctx)
		for _, row := range rows {
			ids = append(ids, Text(row[list.field]))
		}
		return ids
	}
	kind := searchContexts[placeholder]
	if kind == model.SearchAllocs || kind == model.SearchEvals || kind == model.SearchDeployments {
		client = client.InNamespace(cmp.Or(client.CurrentNamespace(), model.AllNamespaces))
	}
	found, _ := client.Search(ctx, prefix, kind)
	for _, matches := range found.Matches {
		ids = append(ids, matches...)
	}
	return ids
}
