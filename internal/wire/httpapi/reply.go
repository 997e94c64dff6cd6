package httpapi

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
)

// Error is an error with the status code that reports it.
type Error struct {
	Status int
	Err    error
}

func (e *Error) Error() string { return e.Err.Error() }

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// Errorf returns an error that is reported with this status.
func Errorf(status int, format string, args ...any) error {
	return &Error{status, fmt.Errorf(format, args...)}
}

// BadRequest returns an error that blames the request.
func BadRequest(format string, args ...any) error {
	return Errorf(http.StatusBadRequest, format, args...)
}

// NotFound says that there is no such object, such as a "job". Nomad's tools
// look for these words.
func NotFound(kind string) error { return Errorf(http.StatusNotFound, "%s not found", kind) }

func tooLarge(limit int64) error {
	return Errorf(http.StatusRequestEntityTooLarge, "the request is larger than the limit of %d bytes", limit)
}

// Elsewhere is returned by a handler that finds that its request belongs to
// another region. The request is forwarded there.
type Elsewhere struct{ Region string }

func (e Elsewhere) Error() string { return fmt.Sprintf("no path to region %q", e.Region) }

func (m *Mux) status(err error) int {
	if known, ok := errors.AsType[*Error](err); ok {
		return known.Status
	}
	if errors.Is(err, acl.ErrDenied) {
		return http.StatusForbidden
	}
	for cause, status := range m.Statuses {
		if errors.Is(err, cause) {
			return status
		}
	}
	return http.StatusInternalServerError
}

// Fail reports an error as plain text, as Nomad's clients expect.
func (m *Mux) Fail(w http.ResponseWriter, r *http.Request, err error) {
	if over, ok := errors.AsType[*http.MaxBytesError](err); ok {
		err = tooLarge(over.Limit)
	}
	err = acl.ExplainDoubt(r.Context(), err)
	status := m.status(err)
	if m.Log != nil && r.Context().Err() == nil {
		log := m.Log.Debug
		if status == http.StatusInternalServerError {
			log = m.Log.Error
		}
		log("request failed", "method", r.Method, "path", r.URL.Path, "status", status, "error", err)
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, err.Error()) // a caller that has left needs no answer
}

var errUnchecked = errors.New("the handler did not check the caller's permission")

// Reply writes v as JSON, with the headers of a query.
func (r *Request) Reply(w http.ResponseWriter, status int, v any) error {
	if r.unchecked && !r.ACL.Management {
		return errUnchecked
	}
	r.setIndex(w.Header())
	if page, ok := v.(*Page); ok {
		page.write(w, r.encode)
		return nil
	}
	if reply, ok := v.(interface{ Meta() *model.ReplyMeta }); ok {
		*reply.Meta() = r.meta(w.Header())
	}
	data, err := r.encode(v)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = impatient{w}.Write(data) // a caller that has left needs no answer
	return nil
}

// A reply keeps its rows in memory until it is sent, so its reader must keep taking it.
const (
	replyPiece     = 64 << 10
	readerPatience = time.Minute
)

// impatient fails once its reader has taken readerPatience over one piece.
type impatient struct{ w http.ResponseWriter }

func (i impatient) Write(data []byte) (written int, err error) {
	for piece := range slices.Chunk(data, replyPiece) {
		_ = http.NewResponseController(i.w).SetWriteDeadline(time.Now().Add(readerPatience)) // a caller in this process has none
		n, err := i.w.Write(piece)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// setIndex sets the headers of a query. A Forwarder may have given a follower's
// own view of the leader.
func (r *Request) setIndex(header http.Header) {
	header["X-Nomad-Index"] = []string{strconv.FormatUint(max(r.Index, 1), 10)}
	if header["X-Nomad-Knownleader"] == nil {
		header["X-Nomad-Knownleader"] = []string{"true"}
		header["X-Nomad-Lastcontact"] = []string{"0"}
	}
}

// meta returns what the headers of a query say.
func (r *Request) meta(header http.Header) model.ReplyMeta {
	contactMS, _ := strconv.Atoi(header.Get("X-Nomad-LastContact")) // setIndex or a Forwarder wrote it
	return model.ReplyMeta{
		Index: max(r.Index, 1), KnownLeader: header.Get("X-Nomad-KnownLeader") == "true", LastContact: time.Duration(contactMS) * time.Millisecond,
	}
}

func (r *Request) encode(v any) ([]byte, error) {
	if r.Flag("pretty") {
		data, err := json.MarshalIndent(v, "", "    ")
		return append(data, '\n'), err
	}
	return json.Marshal(v)
}

// write sends a page one item at a time, so that a long list costs little memory.
func (p *Page) write(w http.ResponseWriter, encode func(any) ([]byte, error)) {
	w.Header().Set("Content-Type", "application/json")
	if p.next != "" {
		w.Header().Set("X-Nomad-NextToken", p.next)
	}
	out := bufio.NewWriterSize(impatient{w}, min(replyPiece, (p.Len+1)<<10))
	_ = out.WriteByte('[') // errors stick, and show in the next Write
	for i := range p.Len {
		data, err := encode(p.item(i))
		if err != nil {
			panic(http.ErrAbortHandler) // too late for a status: the caller sees a broken reply
		}
		if i > 0 {
			_ = out.WriteByte(',')
		}
		if _, err := out.Write(data); err != nil {
			return
		}
	}
	_ = out.WriteByte(']')
	_ = out.Flush()
}
