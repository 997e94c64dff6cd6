package ui

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pace"
)

// This file is the other end of static/terminal.js. Binary messages are what is typed and printed.
// A text message from the browser is a [model.TerminalSize], and the one to it a [terminalEnd].

const (
	// maxPaste is the largest message that a browser may send.
	maxPaste = 1 << 20
	// A browser is pinged, so that proxies keep its connection and one that has gone to sleep is noticed.
	pingInterval, pingPatience = 10 * time.Second, 45 * time.Second
)

// terminalEnd says how a command ended, or why it did not start.
type terminalEnd struct {
	Message string
	Failed  bool
}

// plainWords matches a command line that means the same to a shell as when it is split at its spaces.
var plainWords = regexp.MustCompile(`^[\w@%+:,./ -]*$`)

// commandWords needs no shell in the task unless the line does.
func commandWords(line string) []string {
	if plainWords.MatchString(line) {
		return strings.Fields(line)
	}
	return []string{"/bin/sh", "-c", line}
}

func serveTerminal(v *visit) error {
	// A WebSocket opens with a GET, but this one runs a command. It is judged as an action is.
	asAction := *v.r
	asAction.Method = http.MethodPost
	if v.server.origins.Check(&asAction) != nil {
		return refusal(http.StatusForbidden, "Another site may not open a terminal. If %q is a proxy of yours, add it to ui.allowed_origins.", v.r.Header.Get("Origin"))
	}
	browser, err := websocket.Accept(v.w, v.r, &websocket.AcceptOptions{InsecureSkipVerify: true}) // the origin has been checked
	if err != nil {
		return nil // Accept has answered
	}
	browser.SetReadLimit(maxPaste)

	// A read closes the socket when its context ends, so it has one that outlasts the visitor's session.
	socket := v.r.Context()
	ctx, hangUp := context.WithCancel(v.ctx)
	stdin, typed := io.Pipe()
	resize := make(chan model.TerminalSize, 1)
	var wg sync.WaitGroup
	wg.Go(func() {
		defer hangUp()
		readBrowser(socket, browser, typed, resize)
	})
	wg.Go(func() {
		defer hangUp()
		pingBrowser(ctx, browser)
	})
	out := screenWriter{socket, browser}
	code, err := v.runInTask(ctx, api.Exec{Stdin: stdin, Stdout: out, Stderr: out, TTY: true, Resize: resize})

	end := terminalEnd{fmt.Sprintf("The command ended with exit code %d.", code), code != 0}
	if v.ctx.Err() != nil {
		end = terminalEnd{"Your session has ended, and the terminal with it.", true}
	} else if err != nil {
		end = terminalEnd{sentence(err.Error()), true}
	}
	stdin.Close()
	farewell, cancel := context.WithTimeout(socket, pingPatience)
	defer cancel()
	_ = wsjson.Write(farewell, browser, end) // the browser may have gone first
	_ = browser.Close(websocket.StatusNormalClosure, "")
	hangUp()
	wg.Wait()
	return nil
}

// runInTask runs what the URL asks for, with the streams given.
func (v *visit) runInTask(ctx context.Context, exec api.Exec) (exitCode int, err error) {
	alloc, err := v.api.Alloc(v.arg("alloc")).Get(ctx)
	if err != nil {
		return 0, err
	}
	exec.AllocID, exec.JobID, exec.Task = alloc.ID, alloc.JobID, v.Param("task")
	exec.Action, exec.Attach, exec.Command = v.Param("action"), v.Param("attach") != "", commandWords(v.Param("command"))
	return v.server.sockets.WithToken(v.session).InRegion(v.links.region).InNamespace(alloc.Namespace).Exec(ctx, exec)
}

// screenWriter sends what a command prints to a browser.
type screenWriter struct {
	ctx     context.Context
	browser *websocket.Conn
}

func (w screenWriter) Write(data []byte) (int, error) {
	if err := w.browser.Write(w.ctx, websocket.MessageBinary, data); err != nil {
		return 0, err
	}
	return len(data), nil
}

// readBrowser passes on what is typed and the terminal's size, until the socket closes.
func readBrowser(ctx context.Context, browser *websocket.Conn, typed *io.PipeWriter, resize chan model.TerminalSize) {
	defer typed.Close()
	for {
		kind, data, err := browser.Read(ctx)
		if err != nil {
			return
		}
		if kind == websocket.MessageBinary {
			_, _ = typed.Write(data) // a command need not read all its input
			continue
		}
		var size model.TerminalSize
		if json.Unmarshal(data, &size) != nil {
			return
		}
		select {
		case <-resize: // only the latest size matters
		default:
		}
		resize <- size
	}
}

// pingBrowser returns when ctx ends. It closes a socket whose browser does not answer.
func pingBrowser(ctx context.Context, browser *websocket.Conn) {
	for pace.Sleep(ctx, pingInterval) {
		patience, cancel := context.WithTimeout(ctx, pingPatience)
		err := browser.Ping(patience)
		cancel()
		if err != nil && ctx.Err() == nil {
			_ = browser.CloseNow()
			return
		}
	}
}
