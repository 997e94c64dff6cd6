package ui

import (
	"cmp"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
)

func listEvaluations(v *visit) (any, error) {
	if id := v.Param("currentEval"); id != "" { // as Nomad's addresses name one
		return nil, moved(v.links.under("evaluations", id, nil))
	}
	query := v.inChosenNamespace().Evals().With("status", v.Param("status")).With("job", strings.TrimSpace(v.Param("q")))
	return loadListing(v, rowsPerPage, query.With("reverse", true))
}

type jobEvaluationsPage struct {
	jobHead
	Evaluations listing[*model.Evaluation]
}

func showJobEvaluations(v *visit) (any, error) {
	head, err := loadJob(v, "evaluations")
	if err != nil {
		return nil, err
	}
	evaluations, err := loadListing(v, rowsPerPage, v.api.JobEvals(head.Job.ID).With("reverse", true))
	return jobEvaluationsPage{head, evaluations}, err
}

type evaluationPage struct {
	listing[*model.AllocListStub]
	Evaluation *model.Evaluation
}

func showEvaluation(v *visit) (any, error) {
	var page evaluationPage
	f := &fetches{visit: v}
	f.Go(func() (err error) {
		page.listing, err = optional(loadListing(v, rowsPerPage, v.api.EvalAllocs(v.arg("eval")).With("task_states", new(false))))
		return err
	})
	evaluation, err := v.api.Eval(v.arg("eval")).Get(v.ctx)
	err = cmp.Or(err, f.Wait())
	page.Evaluation = evaluation
	return page, err
}
