package model

import "time"

// ResumeWindow is how long a resumable command, and the step that it is part of, outlast a broken connection.
const ResumeWindow = 10 * time.Minute

// AllocSignalRequest signals one task, or every running one if Task is empty.
type AllocSignalRequest struct {
	Task   string
	Signal string
}

// AllocRestartRequest restarts one task, or the running ones if TaskName is
// empty. AllTasks also runs again those that have finished.
type AllocRestartRequest struct {
	TaskName string
	AllTasks bool
}

// NodeMetaRequest sets a node's dynamic metadata. A nil value unsets its key.
type NodeMetaRequest struct {
	NodeID string
	Meta   map[string]*string
}

// NodeMetaResponse holds a node's metadata, and the two layers that make it up.
type NodeMetaResponse struct {
	Meta    map[string]string
	Dynamic map[string]*string
	Static  map[string]string
}

// ExecInput is a websocket message to a command inside a task. An empty one is a heartbeat.
type ExecInput struct {
	Stdin   *ExecData     `json:"stdin,omitempty"`
	TTYSize *TerminalSize `json:"tty_size,omitempty"`
}

// ExecOutput is a websocket message from a command inside a task.
type ExecOutput struct {
	Stdout *ExecData   `json:"stdout,omitempty"`
	Stderr *ExecData   `json:"stderr,omitempty"`
	Exited bool        `json:"exited,omitempty"`
	Result *ExecResult `json:"result,omitempty"`
}

// ExecData is a piece of a stream, or its end.
type ExecData struct {
	Data  []byte `json:"data,omitempty"`
	Close bool   `json:"close,omitempty"`
}

// ExecResult is how a command ended.
type ExecResult struct {
	ExitCode int `json:"exit_code"`
}

// TerminalSize is in characters.
type TerminalSize struct {
	Height int `json:"height,omitempty"`
	Width  int `json:"width,omitempty"`
}
