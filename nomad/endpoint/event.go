package endpoint

import (
	"net/http"
	"strconv"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/nomad/events"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

const (
	// eventHeartbeat keeps proxies from closing a quiet stream.
	eventHeartbeat = 10 * time.Second
	// eventPatience is how long a reader may stall. It holds little, and is told if it falls behind meanwhile.
	eventPatience = 10 * time.Minute
)

func (s *Server) eventRoutes() {
	httpapi.HandleRaw(s.Mux, "GET /v1/event/stream", events.AnyTopic|acl.PerObject, s.streamEvents, httpapi.On(httpapi.AnyServer), httpapi.Params("topic...", "exact"))
}

func (s *Server) streamEvents(w http.ResponseWriter, r *request) error {
	index, err := r.Uint("index")
	if err != nil {
		return err
	}
	filter, err := events.NewFilter(r.Namespace, r.URL.Query()["topic"])
	if err != nil {
		return httpapi.BadRequest("%w", err)
	} else if err := filter.Authorize(r.ACL); err != nil {
		return err
	}
	filter.JobOf = func(job model.JobKey, created uint64) *model.Job { return jobOf(s.Store.Read(), job, created) }
	reader := s.Events.Read(index)
	defer reader.Close()
	if r.Flag("exact") && reader.From > index {
		return httpapi.Errorf(http.StatusGone, "the events of index %d are no longer kept; the oldest are of %d", index, reader.From)
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Nomad-Index", strconv.FormatUint(reader.From, 10))

	control := http.NewResponseController(w)
	out := &events.Writer{W: w}
	if err := s.followEvents(r, reader, filter, out, control); err != nil {
		_ = out.Fail(err) // a caller that has left needs no answer
	}
	return nil
}

// followEvents sends events until the caller leaves, falls behind or loses its permission.
func (s *Server) followEvents(r *request, reader *events.Reader, filter *events.Filter, out *events.Writer, control *http.ResponseController) error {
	heartbeat := time.NewTicker(eventHeartbeat)
	defer heartbeat.Stop()
	var checked aclVersion
	for {
		_ = control.SetWriteDeadline(time.Now().Add(eventPatience)) // the log bounds memory even without one
		items, more, err := reader.Next()
		if err != nil {
			return err
		}
		if now := s.aclVersion(); s.ACL.Enabled && now != checked {
			caller, err := s.authenticate(r.Context(), r.Token())
			if err != nil {
				return err
			} else if err := filter.Authorize(caller); err != nil {
				return err
			}
			checked = now
		}
		if err := out.Write(items, filter); err != nil {
			return err
		}
		if more == nil {
			continue
		}
		if err := control.Flush(); err != nil {
			return err
		}
		select {
		case <-more:
		case <-heartbeat.C:
			if err := out.Heartbeat(); err != nil {
				return err
			}
		case <-r.Context().Done():
			return nil
		}
	}
}

// aclVersion changes whenever what a token allows may have: with the ACL tables,
// and each second, since tokens expire.
type aclVersion struct {
	index  uint64
	second int64
}

func (s *Server) aclVersion() aclVersion {
	tx := s.Store.Read()
	return aclVersion{max(state.Tokens.Index(tx), state.Policies.Index(tx), state.Roles.Index(tx)), time.Now().Unix()}
}
