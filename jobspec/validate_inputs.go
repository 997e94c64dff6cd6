package jobspec

import (
	"path"
	"strconv"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/format/templatelang"
)

// inside checks a path that is relative to the task's folder. Its parent, the
// allocation's folder, is as far as the path may go.
func (r *report) inside(key, name string) {
	if strings.HasPrefix(path.Join("task", name)+"/", "../") {
		r.fail("%s %q leads out of the allocation's folder", key, name)
	}
}

// inputs checks what is put in a task's folder before it starts.
func (r *report) inputs(g *model.TaskGroup, t *model.Task) {
	r.atMost("artifacts, templates and volume mounts", len(t.Artifacts)+len(t.Templates)+len(t.VolumeMounts), maxBlocks)
	if p := t.DispatchPayload; p != nil {
		r.require(p.File != "", "dispatch_payload needs a file")
		r.inside("dispatch_payload file", "local/"+p.File)
	}
	for _, a := range t.Artifacts {
		r.enter("artifact", a.RelativeDest)
		r.require(a.GetterSource != "", "source is missing")
		oneOf(r, "mode", a.GetterMode, "any", "file", "dir")
		r.inside("destination", a.RelativeDest)
		r.noEffect(a.GetterInsecure && !strings.HasPrefix(a.GetterSource, "http") && !isInterpolated(a.GetterSource), "insecure", "unless the source is an HTTP address")
		r.leave()
	}
	unique(r, "template destination", t.Templates, func(t *model.Template) string { return t.DestPath })
	for _, tmpl := range t.Templates {
		r.template(tmpl)
	}
	for _, m := range t.VolumeMounts {
		r.enter("volume_mount", m.Volume)
		r.require(g.Volumes[m.Volume] != nil, "the group has no volume of that name")
		r.require(m.Destination != "", "destination is missing")
		oneOf(r, "propagation_mode", m.PropagationMode, "private", "host-to-task", "bidirectional")
		r.require(m.PropagationMode == "private" || model.Value(g.Volumes[m.Volume]).AttachmentMode != model.AttachBlockDevice, "a block device takes no propagation_mode")
		r.leave()
	}
}

func (r *report) template(t *model.Template) {
	r.enter("template", t.DestPath)
	defer r.leave()
	r.require(t.SourcePath != "" || t.EmbeddedTmpl != "", "set source or data")
	r.require(t.SourcePath == "" || t.EmbeddedTmpl == "", "set either source or data")
	r.require(t.DestPath != "", "destination is missing")
	r.inside("destination", t.DestPath)
	oneOf(r, "change_mode", t.ChangeMode, "noop", "restart", "signal", "script")
	r.signal("change_signal", t.ChangeSignal)
	r.unusedInTemplate(t)
	r.templateText(t)
	r.require(t.ChangeMode != "signal" || !t.Envvars, "a signal cannot change a task's environment; with env = true, use another change_mode")
	r.require(t.ChangeMode != "script" || model.Value(t.ChangeScript).Command != "", `change_mode = "script" needs a change_script with a command`)
	r.atLeast("splay", t.Splay, 0)
	if _, err := strconv.ParseUint(t.Perms, 8, 12); err != nil {
		r.fail(`perms must be octal, such as "644", not %q`, t.Perms)
	}
	if w := t.Wait; w != nil {
		r.atLeast("wait min", w.Min, 0)
		r.atLeast("wait max", w.Max, model.Value(w.Min))
	}
}

// templateText refuses what no node could render. A source file exists only on the node.
func (r *report) templateText(t *model.Template) {
	refused, err := templatelang.Check(t.EmbeddedTmpl, t.LeftDelim, t.RightDelim)
	if err != nil {
		r.fail("%.300s", strings.TrimPrefix(err.Error(), "template: "))
	}
	for _, name := range refused {
		r.warn("the function %q %s; the task fails if it is called", name, templatelang.Refused[name])
	}
}
