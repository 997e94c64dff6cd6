// Command admission-check is a controller for the admission check "dataset". It
// lets a job start only once the dataset that its meta names is in a folder.
//
// It finds the cluster through NOMAD_ADDR and NOMAD_TOKEN. See README.md.
package main

import (
	"context"
	"errors"
	"io/fs"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
)

const (
	check = "dataset"
	// retryAfter is how long a job stays out of line, holding nothing, when its dataset is missing.
	retryAfter = 2 * time.Second
)

func main() {
	client, err := api.New(api.ConfigFromEnv())
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	for ctx.Err() == nil {
		// A server may restart, or lose its leader. The state is all there, so start over.
		if err := serve(ctx, client); ctx.Err() == nil {
			log.Print(err)
			time.Sleep(time.Second)
		}
	}
}

func serve(ctx context.Context, client *api.Client) error {
	if err := client.ActivateCheck(ctx, check, model.CheckActivation{Active: true}); err != nil {
		return err
	}
	for waiting, err := range client.AwaitingCheck(check).Watch(ctx) {
		if err != nil {
			return err
		}
		for _, w := range waiting {
			// A job may be stopped or preempted while it is being checked.
			if err := answer(ctx, client, w); err != nil && !errors.Is(err, api.ErrConflict) && !errors.Is(err, api.ErrNotFound) {
				return err
			}
		}
	}
	return nil
}

func answer(ctx context.Context, client *api.Client, w *model.Workload) error {
	settings, err := client.AdmissionCheck(check).Get(ctx)
	if err != nil {
		return err
	}
	job, err := client.InNamespace(w.Namespace).Job(w.JobID).Get(ctx)
	if err != nil {
		return err
	}
	verdict := model.CheckAnswer{Namespace: w.Namespace, JobID: w.JobID, Evictions: &w.Evictions, State: model.VerdictReady}
	dataset := job.Meta["dataset"]
	if !filepath.IsLocal(dataset) {
		verdict.State, verdict.Message = model.VerdictRejected, "the job's meta must name a dataset"
	} else if _, err := os.Stat(filepath.Join(settings.Parameters["folder"], dataset)); errors.Is(err, fs.ErrNotExist) {
		verdict.State, verdict.Message, verdict.RequeueAfter = model.VerdictRetry, dataset+" has not arrived", retryAfter
	} else if err != nil {
		verdict.State, verdict.Message = model.VerdictRejected, err.Error()
	}
	log.Printf("%s: %s %s", w.Key(), verdict.State, verdict.Message)
	return client.AnswerCheck(ctx, check, verdict)
}
