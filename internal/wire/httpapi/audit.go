package httpapi

import (
	"errors"
	"net/http"

	"github.com/hashicorp/go-hclog"

	"github.com/caravan-scheduler/nomad/internal/acl"
)

// readsContents is what reaches a task's output or files, a variable's items, or secrets of the cluster.
const readsContents = acl.ReadLogs | acl.ReadFS | acl.AllocExec | acl.ReadVariable | acl.Management

// maxAuditedText bounds what one request can add to the log with its path or its error.
const maxAuditedText = 512

// Audit records who made a request and how it ended. It records no body and no query, since those
// may hold secrets. A nil log records nothing.
func Audit(log hclog.Logger, r *Request, status int, cause error) {
	if log == nil {
		return
	}
	caller := r.ACL
	if caller == nil { // the token was refused
		caller = new(acl.ACL)
	}
	fields := []any{"user", caller.User, "accessor", caller.Accessor, "method", r.Method, "path", clip(r.URL.Path), "status", status}
	if r.Job != nil {
		fields = append(fields, "namespace", r.Job.Namespace, "job", r.Job.ID, "owner", r.Job.Owner)
	} else if r.route.Need&(acl.AnyInNamespace|acl.AnyOnVariable) != 0 {
		fields = append(fields, "namespace", clip(r.Namespace))
	}
	if errors.Is(cause, acl.ErrDenied) { // other errors may quote what was sent
		fields = append(fields, "refusal", clip(cause.Error()))
	}
	log.Info("request", append(fields, "from", r.RemoteAddr)...)
}

func clip(text string) string { return text[:min(len(text), maxAuditedText)] }

// audit records a request that changed something, read contents or was refused. A caller with no
// identity is left out unless they changed something, or anybody could push the rest out of the log.
func (m *Mux) audit(r *Request, err error) {
	if _, moved := errors.AsType[Elsewhere](err); moved || m.Audit == nil {
		return
	}
	status := http.StatusOK
	if err != nil {
		status = m.status(err)
	}
	known := r.ACL != nil && r.ACL.Accessor != ""
	matters := r.route.Method != http.MethodGet || r.route.Need&readsContents != 0
	switch {
	case known && (matters || status == http.StatusForbidden),
		matters && err == nil && (r.route.Need&acl.Public == 0 || r.Index > 0):
		Audit(m.Audit, r, status, err)
	}
}
