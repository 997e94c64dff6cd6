package client

import (
	"encoding/json"
	"io"
	"math"
	"net/http"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/allocdir"
	"github.com/caravan-scheduler/nomad/internal/machine/runas"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
)

func (e *entry) reader() allocdir.Reader { return e.Dir.As(runas.Of(e.Spec())) }

func (c *Client) listFiles(r *httpapi.Request) ([]*model.AllocFileInfo, error) {
	e, err := c.permitted(r)
	if err != nil {
		return nil, err
	}
	return e.reader().List(r.Param("path"))
}

func (c *Client) statFile(r *httpapi.Request) (*model.AllocFileInfo, error) {
	e, err := c.permitted(r)
	if err != nil {
		return nil, err
	}
	return e.reader().Stat(r.Param("path"))
}

// byteCount reads a query parameter that is a size or an offset.
func byteCount(r *httpapi.Request, name string) (int64, error) {
	count, err := r.Uint(name)
	return int64(min(count, math.MaxInt64)), err
}

// asText keeps a browser from running what a task wrote.
func asText(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
}

func (c *Client) readFile(w http.ResponseWriter, r *httpapi.Request) error {
	e, err := c.permitted(r)
	if err != nil {
		return err
	}
	offset, err := byteCount(r, "offset")
	if err != nil {
		return err
	}
	limit, err := byteCount(r, "limit")
	if err != nil {
		return err
	}
	if limit == 0 {
		limit = math.MaxInt64
	}
	file, err := e.reader().Open(r.Param("path"))
	if err != nil {
		return err
	}
	defer file.Close()
	asText(w)
	if _, err := io.Copy(w, io.NewSectionReader(file, offset, limit)); err != nil {
		panic(http.ErrAbortHandler) // too late for a status: the caller sees a broken reply
	}
	return nil
}

func (c *Client) streamFile(w http.ResponseWriter, r *httpapi.Request) error {
	e, err := c.permitted(r)
	if err != nil {
		return err
	}
	return stream(w, r, e.Ended(), true, func(s *allocdir.Stream) error { return s.File(r.Context(), e.reader(), r.Param("path")) })
}

// stream reads the parameters that files and logs share, and sends frames, or with ?plain only their data.
func stream(w http.ResponseWriter, r *httpapi.Request, ended <-chan struct{}, followByDefault bool, run func(*allocdir.Stream) error) (err error) {
	s := &allocdir.Stream{FromEnd: r.Param("origin") == "end", Ended: ended}
	if origin := r.Param("origin"); origin != "" && origin != "start" && origin != "end" {
		return httpapi.BadRequest("the origin must be start or end, not %q", origin)
	}
	if s.Offset, err = byteCount(r, "offset"); err != nil {
		return err
	}
	if s.Follow, err = r.Bool("follow", followByDefault); err != nil {
		return err
	}
	plain, err := r.Bool("plain", false)
	if err != nil {
		return err
	}

	w.Header().Set("Content-Type", "application/json")
	if plain {
		asText(w)
	}
	var begun bool
	s.Send = func(frame *model.StreamFrame) (err error) {
		begun = true
		if plain {
			_, err = w.Write(frame.Data)
		} else {
			err = json.NewEncoder(w).Encode(frame)
		}
		if err != nil {
			return err
		}
		return http.NewResponseController(w).Flush()
	}
	if err = run(s); err != nil && begun {
		panic(http.ErrAbortHandler)
	}
	return err
}
