package ui

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
)

// shownBytes is how much of a file's start, or of a log's end, a page shows.
const shownBytes = 256 << 10

func listAllocs(v *visit) (any, error) {
	if !v.rights.AllowsSomewhere(acl.ReadJob | acl.OwnJobs) {
		return nil, refusal(http.StatusForbidden, "This token may not read jobs.")
	}
	return loadTable(v, "age", surveyAllocs(v.api.InNamespace(cmp.Or(v.Param("namespace"), model.AllNamespaces))))
}

// allocHead is what all the pages of an allocation share.
type allocHead struct {
	*visit
	Tab   string
	Alloc *model.Allocation
}

func loadAlloc(v *visit, tab string) (allocHead, error) {
	alloc, err := v.api.Alloc(v.arg("alloc")).Get(v.ctx)
	if errors.Is(err, api.ErrNotFound) {
		if region := v.workerOf(v.arg("alloc")); region != "" {
			err = moved(v.With("region", region))
		}
	}
	return allocHead{v, tab, alloc}, err
}

// Link leads to one of the allocation's pages, with parameters.
func (h allocHead) Link(tab string, pairs ...string) string {
	return h.links.to("allocations/"+segment(h.Alloc.ID)+"/"+tab, pairs...)
}

type allocPage struct {
	allocHead
	Events []event
	Charts []chart
	// NoCharts says why a running allocation has none.
	NoCharts string
}

// chart is the latest point of a chart. The browser remembers those before it.
type chart struct {
	Key, Label, Reading, Limit string
	Value, Max                 float64
}

func resourceChart(label, resource string, value, limit float64) chart {
	return chart{resource, label, amount(resource, value), "of " + amount(resource, limit), value, limit}
}

func showAlloc(v *visit) (any, error) {
	head, err := loadAlloc(v, "")
	if err != nil {
		return nil, err
	}
	alloc := head.Alloc
	page := allocPage{allocHead: head, Events: timeline(taskEvents(alloc.TaskStates, "", ""))}
	if alloc.ClientStatus != model.ClientRunning {
		return page, nil
	}
	ctx, cancel := v.briefly()
	defer cancel()
	stats, err := v.api.AllocStats(alloc.ID).Get(ctx)
	if err != nil {
		page.NoCharts = err.Error()
		return page, nil
	}
	cpu, memory := alloc.AllocatedResources.CPU(), alloc.AllocatedResources.MemoryLimitMB()
	usage := model.Value(model.Value(stats).ResourceUsage)
	page.Charts = append([]chart{
		resourceChart("CPU", model.ResourceCPU, usage.CPUStats.TotalTicks, float64(cpu)),
		resourceChart("Memory", model.ResourceMemory, float64(cmp.Or(usage.MemoryStats.RSS, usage.MemoryStats.Usage))/(1<<20), float64(memory)),
	}, deviceCharts(usage.DeviceStats)...)
	return page, nil
}

// deviceCharts has two charts for each group of devices: the sum of the plugin's
// summaries, which for GPUs is memory, and their mean utilization if it is reported.
func deviceCharts(groups []*model.DeviceGroupStats) (charts []chart) {
	number := func(f *float64, i *int64) float64 { return model.Value(f) + float64(model.Value(i)) }
	for _, group := range groups {
		kind, key := strings.ToUpper(group.Type), group.Vendor+"-"+group.Type+"-"+group.Name
		var used, total, busy, measured float64
		var unit string
		for _, id := range slices.Sorted(maps.Keys(group.InstanceStats)) {
			stats := model.Value(group.InstanceStats[id])
			if s := stats.Summary; s != nil {
				used, total, unit = used+number(s.FloatNumeratorVal, s.IntNumeratorVal), total+number(s.FloatDenominatorVal, s.IntDenominatorVal), s.Unit
			}
			if s := model.Value(stats.Stats).Attributes["GPU utilization"]; s != nil {
				busy, measured = busy+number(s.FloatNumeratorVal, s.IntNumeratorVal), measured+1
			}
		}
		devices := count(len(group.InstanceStats), "device")
		if measured > 0 {
			charts = append(charts, chart{key + "-busy", kind + " utilization", percent(busy / measured / 100), "of " + devices, busy / measured, 100})
		}
		summary := chart{key, group.Name, amount("", used) + " " + unit, "on " + devices, used, total}
		if unit == "MiB" {
			summary = resourceChart(kind+" memory", model.ResourceMemory, used, total)
			summary.Key = key
		}
		charts = append(charts, summary)
	}
	return charts
}

type logsPage struct {
	allocHead
	Task, Stream string
}

func showLogs(v *visit) (any, error) {
	head, err := loadAlloc(v, "logs")
	if err != nil {
		return nil, err
	}
	page := logsPage{head, v.Param("task"), cmp.Or(v.Param("type"), string(api.Stdout))}
	if page.Task == "" {
		page.Task = taskOfInterest(head.Alloc)
	}
	return page, nil
}

// taskOfInterest returns the task that failed, or else the leader, or else the first main one.
func taskOfInterest(a *model.Allocation) string {
	tasks := a.Group().Tasks
	for _, suits := range []func(*model.Task) bool{
		func(t *model.Task) bool { return model.Value(a.TaskStates[t.Name]).Failed },
		func(t *model.Task) bool { return t.Leader },
		func(t *model.Task) bool { return t.Lifecycle == nil },
	} {
		if i := slices.IndexFunc(tasks, suits); i >= 0 {
			return tasks[i].Name
		}
	}
	return tasks[0].Name
}

// Started reports whether the task can have a log yet.
func (p logsPage) Started() bool { return !model.Value(p.Alloc.TaskStates[p.Task]).StartedAt.IsZero() }

func streamLog(v *visit) error {
	log, err := v.api.Logs(v.ctx, v.arg("alloc"), v.Param("task"), api.LogStream(v.Param("type")), api.Window{Last: shownBytes, Follow: true})
	if err != nil {
		return err
	}
	defer log.Close()
	v.sendText(log)
	return nil
}

type flusher struct{ http.ResponseWriter }

func (f flusher) Write(data []byte) (int, error) {
	n, err := f.ResponseWriter.Write(data)
	return n, cmp.Or(err, http.NewResponseController(f.ResponseWriter).Flush())
}

type filesPage struct {
	allocHead
	// File is at Location, which starts with a slash.
	Location string
	File     *model.AllocFileInfo
	Entries  []*model.AllocFileInfo
	Text     string
	Binary   bool
}

func showFiles(v *visit) (any, error) {
	head, err := loadAlloc(v, "files")
	if err != nil {
		return nil, err
	}
	id, page := head.Alloc.ID, filesPage{allocHead: head, Location: path.Clean("/" + v.Param("path"))}
	if page.File, err = v.api.AllocFile(id, page.Location).Get(v.ctx); err != nil {
		return nil, err
	}
	if page.File.IsDir {
		page.Entries, err = v.api.AllocFiles(id, page.Location).Get(v.ctx)
		return page, err
	}
	file, err := v.api.Open(v.ctx, api.V1("client", "fs", "readat", id).With("path", page.Location).With("limit", shownBytes))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, shownBytes))
	page.Text, page.Binary = strings.ToValidUTF8(string(text), string(utf8.RuneError)), slices.Contains(text, 0)
	return page, err
}

// Cut reports whether the file is longer than what is shown.
func (p filesPage) Cut() bool { return p.File.Size > shownBytes }

// Child links to an entry of the folder.
func (p filesPage) Child(name string) string {
	return p.Link("files", "path", path.Join(p.Location, name))
}

// crumb is one step of the way to a page.
type crumb struct{ Text, Link string }

// Trail leads from the allocation's folder down to the file.
func (p filesPage) Trail() (trail []crumb) {
	for at := p.Location; at != "/"; at = path.Dir(at) {
		trail = slices.Insert(trail, 0, crumb{Text: path.Base(at), Link: p.Link("files", "path", at)})
	}
	return trail
}

// downloadFile never lets a browser show a task's file, which could be a page with the UI's origin.
func downloadFile(v *visit) error {
	file, err := v.api.ReadAllocFile(v.ctx, v.arg("alloc"), v.Param("path"), api.Window{})
	if err != nil {
		return err
	}
	defer file.Close()
	v.offerFile("application/octet-stream", path.Base(v.Param("path")))
	if _, err := io.Copy(v.w, file); err != nil {
		panic(http.ErrAbortHandler) // so that half a file is not taken for the whole
	}
	return nil
}

func changeAlloc(v *visit) (next string, err error) {
	switch id := v.arg("alloc"); v.arg("verb") {
	case "restart":
		err = v.api.RestartAlloc(v.ctx, id, model.AllocRestartRequest{TaskName: v.field("task")})
	case "stop":
		_, err = v.api.StopAlloc(v.ctx, id, false)
	default:
		err = v.noSuchAction()
	}
	return v.links.alloc(v.arg("alloc")), err
}
