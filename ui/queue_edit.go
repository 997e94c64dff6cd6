package ui

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/pmezard/go-difflib/difflib"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/format/hclprint"
	"github.com/caravan-scheduler/nomad/jobspec"
)

// maxQueueText bounds the editor's text, since comparing two texts can take the square of their length.
const maxQueueText = 256 << 10

// queueEditPage edits one queue as the HCL of "nomad queue apply". Its field "index" is the
// ModifyIndex of the queue that the text started from.
type queueEditPage struct {
	*formPage
	Name    string
	Preview *queuePreview
	// Warnings are the server's about a queue that was Applied.
	Applied  bool
	Warnings []string
}

type queuePreview struct {
	Lines    []diffLine
	Quotas   []quotaChange
	Warnings []string
}

// diffLine's Class is "added", "deleted", "skipped" for a gap, or empty.
type diffLine struct{ Class, Text string }

// quotaChange is what becomes of the nominal quota of one resource, of which Used is in use.
type quotaChange struct{ Flavor, Resource, Before, After, Used string }

// queueText writes a queue so that it reads back the same.
func queueText(queue *model.Queue) string {
	q := *queue
	if q.Namespaces == nil && q.NamespaceSelector == nil { // left out, it would mean the default namespace
		q.Namespaces = []string{}
	}
	return hclprint.Block("queue", q)
}

func editQueue(v *visit) (any, error) {
	page := &queueEditPage{formPage: newFormPage(v), Name: v.arg("queue")}
	if !v.rights.Allows(page.Name, acl.WriteQueue) {
		return nil, refusal(http.StatusForbidden, "This token may not change queue %q.", page.Name)
	}
	queue, err := v.api.Queue(page.Name).Get(v.ctx)
	if err != nil {
		return nil, err
	}
	page.Values.Set("source", queueText(queue))
	page.Values.Set("index", strconv.FormatUint(queue.ModifyIndex, 10))
	return page, nil
}

// saveQueue previews the text or, given the field "apply", applies it.
func saveQueue(v *visit) error {
	page := &queueEditPage{formPage: newFormPage(v), Name: v.arg("queue")}
	if err := page.save(); err != nil {
		return page.showAgain("queue-edit", page, err)
	}
	if page.Applied && len(page.Warnings) == 0 {
		v.redirect(v.links.queue(page.Name))
		return nil
	}
	return v.render(http.StatusOK, "queue-edit", page)
}

func (p *queueEditPage) save() error {
	stored, err := p.api.Queue(p.Name).Get(p.ctx)
	if err != nil {
		return err
	}
	set, warnings, err := p.parse()
	if err != nil {
		return refusal(http.StatusBadRequest, "%v", err)
	}
	index := strconv.FormatUint(stored.ModifyIndex, 10)
	changed := p.field("index") != index
	if p.field("apply") != "" && !changed {
		reply, err := p.api.ApplyQueues(p.ctx, set)
		p.Applied, p.Warnings = err == nil, reply.Warnings
		return err
	}
	if p.Preview, err = p.preview(stored, set.Queues[0], warnings); err != nil {
		return err
	}
	p.Values.Set("index", index)
	if changed && len(p.Preview.Lines) > 0 {
		return refusal(http.StatusConflict, "Someone has changed this queue since you opened it, so nothing was applied. "+
			"The preview now starts from their version, and shows what your text would undo.")
	}
	return nil
}

func (p *queueEditPage) parse() (set *model.QueueSet, warnings []string, err error) {
	text := p.field("source")
	if len(text) > maxQueueText {
		return nil, nil, fmt.Errorf(`the text is longer than %d KiB; use "nomad queue apply"`, maxQueueText>>10)
	}
	if set, err = jobspec.ParseQueues(jobspec.Source{Path: "queue.hcl", Text: []byte(text), Strict: true}); err != nil {
		return nil, nil, err
	}
	jobspec.SetQueueDefaults(set, "")
	if len(set.Queues) != 1 || set.Queues[0].Name != p.Name || !jobspec.Equal(set, &model.QueueSet{Queues: set.Queues}) {
		return nil, nil, fmt.Errorf(`the text must hold queue %q and nothing else; "nomad queue apply" takes other objects`, p.Name)
	}
	warnings, err = jobspec.ValidateQueues(set)
	return set, warnings, err
}

func (p *queueEditPage) preview(before, after *model.Queue, warnings []string) (*queuePreview, error) {
	var (
		status  *model.QueueStatus
		flavors []*model.Flavor
		f       = &fetches{visit: p.visit}
	)
	fetch(f, &status, p.api.QueueStatus(p.Name))
	fetch(f, &flavors, p.api.Flavors())
	if err := f.Wait(); err != nil {
		return nil, err
	}
	preview := &queuePreview{Lines: diffLines(queueText(before), queueText(after)), Warnings: warnings}
	if before.Deleting {
		preview.Lines = append(preview.Lines, diffLine{"deleted", "# being deleted"})
		preview.warn("The queue is being deleted, and applying it calls that off.")
	}
	preview.compareQuotas(before, after, model.Value(status).Resources)
	for _, quota := range after.Quotas {
		if !slices.ContainsFunc(flavors, func(f *model.Flavor) bool { return f.Name == quota.Flavor }) {
			preview.warn("There is no flavor %q, so the queue would admit nothing.", quota.Flavor)
		}
	}
	preview.compareAdmission(before, after, model.Value(status))
	return preview, nil
}

func (p *queuePreview) warn(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}

// diffLines returns the lines that differ, with a few around them.
func diffLines(before, after string) (lines []diffLine) {
	if before == after {
		return nil
	}
	old, updated := strings.Split(strings.TrimSpace(before), "\n"), strings.Split(strings.TrimSpace(after), "\n")
	// The equals signs of a block are aligned, so a new key may move those of its neighbours.
	words := func(texts []string) (bare []string) {
		for _, text := range texts {
			key, value, _ := strings.Cut(text, " = ")
			bare = append(bare, strings.TrimRight(key, " ")+" = "+value)
		}
		return bare
	}
	add := func(class string, texts []string) {
		for _, text := range texts {
			lines = append(lines, diffLine{class, text})
		}
	}
	for i, hunk := range difflib.NewMatcherWithJunk(words(old), words(updated), false, nil).GetGroupedOpCodes(3) {
		if i > 0 {
			add("skipped", []string{"…"})
		}
		for _, op := range hunk {
			if op.Tag == 'e' {
				add("", updated[op.J1:op.J2])
				continue
			}
			add("deleted", old[op.I1:op.I2])
			add("added", updated[op.J1:op.J2])
		}
	}
	return lines
}

// nominalQuota returns what a queue owns of a resource, and whether it lists it.
func nominalQuota(queue *model.Queue, flavor, resource string) (nominal int64, listed bool) {
	for _, quota := range queue.Quotas {
		for _, r := range quota.Resources {
			if quota.Flavor == flavor && r.Name == resource {
				return r.Nominal, true
			}
		}
	}
	return 0, false
}

func (p *queuePreview) compareQuotas(before, after *model.Queue, inUse []model.ResourceStatus) {
	used, compared := map[[2]string]int64{}, map[[2]string]bool{}
	for _, r := range inUse {
		used[[2]string{r.Flavor, r.Resource}] = r.Used
	}
	for _, quota := range slices.Concat(before.Quotas, after.Quotas) {
		for _, resource := range quota.Resources {
			flavor, name := quota.Flavor, resource.Name
			key := [2]string{flavor, name}
			old, had := nominalQuota(before, flavor, name)
			updated, has := nominalQuota(after, flavor, name)
			if compared[key] || old == updated && had == has {
				continue
			}
			compared[key] = true
			change := quotaChange{flavor, name, "not listed", "not listed", amount(name, used[key])}
			if had {
				change.Before = amount(name, old)
			}
			if has {
				change.After = amount(name, updated)
			}
			p.Quotas = append(p.Quotas, change)
			if !has || updated >= old || used[key] <= updated {
				continue
			}
			excess := fmt.Sprintf("The queue would hold %s more of %s on %s than it owns.", amount(name, used[key]-updated), name, flavor)
			if after.Cohort == "" {
				p.warn("%s Nothing is evicted for that, and jobs that need more wait until enough has ended.", excess)
			} else {
				p.warn("%s That counts as borrowed, so other queues of cohort %s may reclaim it.", excess, after.Cohort)
			}
		}
	}
}

func (p *queuePreview) compareAdmission(before, after *model.Queue, status model.QueueStatus) {
	switch {
	case before.StopPolicy == after.StopPolicy:
	case after.StopPolicy == model.StopDrain:
		p.warn("Draining would evict the %s that the queue has admitted.", count(status.Admitted, "job"))
	case after.StopPolicy == model.StopHold:
		p.warn("The queue would admit nothing more. It has %s in line.", count(status.Pending, "job"))
	default:
		p.warn("The queue would admit again. It has %s in line.", count(status.Pending, "job"))
	}
	for _, local := range status.LocalQueues {
		if local.Pending > 0 && before.Lists(local.Namespace) && !after.Lists(local.Namespace) {
			p.warn("Namespace %s would no longer be listed, and has %s in line.", local.Namespace, count(local.Pending, "job"))
		}
	}
}
