package model

import "time"

// TaskPhase is how far a task has come.
type TaskPhase string

// The phases of a task.
const (
	TaskPending TaskPhase = "pending"
	TaskRunning TaskPhase = "running"
	TaskDead    TaskPhase = "dead"
)

// TaskState is what a node observed of one task.
type TaskState struct {
	State       TaskPhase
	Failed      bool
	Restarts    uint64
	LastRestart time.Time
	StartedAt   time.Time
	FinishedAt  time.Time
	Events      []*TaskEvent
}

// ExitCode returns the code of the task's latest exit, if it has had one.
func (s *TaskState) ExitCode() (code int, exited bool) {
	for i := len(s.Events) - 1; i >= 0; i-- {
		if s.Events[i].Type == EventTerminated {
			return s.Events[i].ExitCode, true
		}
	}
	return 0, false
}

// TaskEventType names a step in a task's life.
type TaskEventType string

// The types of task events.
const (
	EventReceived   TaskEventType = "Received"
	EventStarted    TaskEventType = "Started"
	EventTerminated TaskEventType = "Terminated"
)

// TaskEvent is one step in a task's life.
type TaskEvent struct {
	Type           TaskEventType
	Time           int64
	DisplayMessage string
	Details        map[string]string `cbor:",omitempty"`
	FailsTask      bool              `cbor:",omitempty"`
	ExitCode       int               `cbor:",omitempty"`
	Signal         int               `cbor:",omitempty"`
}
