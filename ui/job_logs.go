package ui

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"slices"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/format/timespan"
)

// This file shows the logs of a job's runs, also once the job has been collected. The usage history
// says on which node each run was, so only that node is asked and not the whole cluster.

const runsPerPage = 20

type jobLogsPage struct {
	// Job is nil once it has been collected. Finished is then the record of its end, if there is one.
	jobHead
	Key      model.JobKey
	Finished *model.FinishedJob
	Runs     listing[*model.UsageRecord]

	// Run is the one whose log is shown. It has no Tasks if its logs were not found.
	Run          *model.UsageRecord
	Tasks        []string
	Task, Stream string
	// node has the logs of an allocation that has been collected.
	node string
	// Unreached counts the nodes that could not be asked for them.
	Unreached int
}

// showJobOrItsLogs leads from a batch job that has been collected to what is left of it.
func showJobOrItsLogs(v *visit) (any, error) {
	page, err := showJob(v)
	if errors.Is(err, api.ErrNotFound) {
		key := v.jobKey()
		if finished, _ := v.lastFinished(key.ID); finished != nil { // otherwise err says enough
			return nil, moved(v.links.job(key.Namespace, key.ID, "logs"))
		}
	}
	return page, err
}

// lastFinished returns the record of the last end of a job in the visit's namespace, or nil.
func (v *visit) lastFinished(id string) (*model.FinishedJob, error) {
	query := v.api.FinishedJobs().Prefix(id).Filter("ID == "+filterString(id)).With("reverse", true)
	found, err := optional(query.Page(1, "").Get(v.ctx))
	if len(found) == 0 {
		return nil, err
	}
	return found[0], nil
}

func showJobLogs(v *visit) (any, error) {
	head, missing := loadJob(v, "logs")
	if missing != nil && !errors.Is(missing, api.ErrNotFound) {
		return nil, missing
	}
	if region := model.Value(head.Remote()).Region; region != "" {
		return nil, moved(v.With("region", region))
	}
	page := &jobLogsPage{jobHead: head, Key: v.jobKey(), Stream: cmp.Or(v.Param("type"), string(api.Stdout))}
	var err error
	if page.Runs, err = loadListing(v, runsPerPage, v.api.UsageRecords(api.UsageFilter{JobID: page.Key.ID})); err != nil {
		return nil, err
	}
	if missing != nil {
		v.Still = true
		if page.Finished, err = v.lastFinished(page.Key.ID); err != nil {
			return nil, err
		}
		if page.Finished == nil && len(page.Runs.Rows) == 0 {
			return nil, missing
		}
	}
	if page.Run = chooseRun(page.Runs.Rows, v.Param("run")); page.Run == nil {
		return page, nil
	}
	if page.Run.AllocID != v.Param("run") && !v.Still { // or a refresh could choose another while this one is read
		return nil, moved(v.With("run", page.Run.AllocID))
	}
	return page, page.findLogs()
}

// chooseRun returns the run of an allocation, or else one of the latest version that runs or has failed.
func chooseRun(runs []*model.UsageRecord, allocID string) *model.UsageRecord {
	runs = slices.DeleteFunc(slices.Clone(runs), func(run *model.UsageRecord) bool { return run.NodeID == "" })
	if len(runs) == 0 {
		return nil
	}
	if at := slices.IndexFunc(runs, func(run *model.UsageRecord) bool { return run.AllocID == allocID }); at >= 0 {
		return runs[at]
	}
	interest := map[model.RunOutcome]int{model.RunRunning: 2, model.RunFailed: 1}
	return slices.MaxFunc(runs, func(a, b *model.UsageRecord) int {
		return cmp.Or(cmp.Compare(a.JobVersion, b.JobVersion), cmp.Compare(interest[a.Outcome], interest[b.Outcome]), a.Start.Compare(b.Start))
	})
}

func (p *jobLogsPage) findLogs() error {
	alloc, err := optional(p.api.Alloc(p.Run.AllocID).Get(p.ctx))
	if err != nil {
		return err
	}
	var main []string
	if alloc != nil {
		for _, task := range alloc.Group().Tasks {
			p.Tasks = append(p.Tasks, task.Name)
			if model.Value(alloc.TaskStates[task.Name]).Failed {
				main = slices.Insert(main, 0, task.Name)
			} else if task.Lifecycle == nil {
				main = append(main, task.Name)
			}
		}
	} else {
		p.Still = true // kept logs do not change, and the search is not cheap
		search := p.api.KeptLogs().Prefix(p.Run.AllocID)
		if p.Param("ask") != "all" { // a node that has lost its state has another ID than in the record
			search = search.With("node_id", p.Run.NodeID)
		}
		found, err := search.Get(p.ctx)
		if err != nil {
			return err
		}
		p.Unreached = found.UnreachedNodes
		for _, logs := range found.Logs {
			p.Tasks, main, p.node = logs.Tasks, logs.MainTasks, logs.NodeID
		}
	}
	p.Task = cmp.Or(slices.Concat([]string{p.Param("task")}, main, p.Tasks)...)
	return nil
}

// Source leads to the log's end as a stream, and Download to all of it.
func (p *jobLogsPage) Source() string   { return p.logLink("") }
func (p *jobLogsPage) Download() string { return p.logLink("true") }

func (p *jobLogsPage) logLink(download string) string {
	return p.links.to("logs/"+segment(p.Run.AllocID), "node", p.node, "task", p.Task, "type", p.Stream, "download", download)
}

// Ran is for how long the job did, and Took for how long one run.
func (p *jobLogsPage) Ran() string { return timeRun(p.Finished) }
func (*jobLogsPage) Took(run *model.UsageRecord) string {
	return timespan.Format(max(run.End.Sub(run.Start), 0))
}

// ExitCode is empty unless the run failed with one.
func (*jobLogsPage) ExitCode(run *model.UsageRecord) string {
	if code := model.Value(run.ExitCode); code != 0 {
		return fmt.Sprint("exit code ", code)
	}
	return ""
}

// sendRunLog sends a log whether or not the servers still know its allocation.
func sendRunLog(v *visit) error {
	download, window := v.Param("download") != "", api.Window{Last: shownBytes, Follow: v.Param("node") == ""}
	if download {
		window = api.Window{}
	}
	logs := &model.KeptLogs{AllocID: v.arg("alloc"), NodeID: v.Param("node")}
	log, err := v.api.ReadKeptLogs(v.ctx, logs, v.Param("task"), api.LogStream(v.Param("type")), window)
	if err != nil {
		return err
	}
	defer log.Close()
	if !download {
		v.sendText(log)
		return nil
	}
	v.offerFile("application/octet-stream", v.Param("task")+"."+v.Param("type"))
	if _, err := io.Copy(v.w, log); err != nil {
		panic(http.ErrAbortHandler) // so that half a log is not taken for the whole
	}
	return nil
}

// sendText passes text on as it comes.
func (v *visit) sendText(text io.Reader) {
	v.w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	v.w.Header().Set("X-Accel-Buffering", "no") // or nginx would hold lines back
	out := flusher{v.w}
	if _, err := out.Write(nil); err == nil {
		_, _ = io.Copy(out, text) // the page tells of a stream that has ended
	}
}

// offerFile has the browser save the reply under a name.
func (v *visit) offerFile(contentType, name string) {
	v.w.Header().Set("Content-Type", contentType)
	v.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
}
