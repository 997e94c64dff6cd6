package endpoint

import "github.com/caravan-scheduler/nomad/api/model"

// Nomad's task events repeat their message in a field for each type of event, and in their details. That would
// triple the size of what nodes report, so it is derived here, for each reply.

type allocStubView struct {
	*model.AllocListStub
	TaskStates map[string]taskStateView
}

type taskStateView struct {
	*model.TaskState
	Events     []taskEventView
	TaskHandle *struct{}
}

type taskEventView struct {
	*model.TaskEvent
	Details map[string]string

	Message, DownloadError, DriverError, DriverMessage, KillReason, RestartReason string
	SetupError, TaskSignalReason, ValidationError                                 string
	// These have no counterpart here.
	FailedSibling, GenericSource, KillError, TaskSignal, VaultError string
	DiskLimit, KillTimeout, StartDelay                              int
}

func showTaskStates(states map[string]*model.TaskState) map[string]taskStateView {
	if states == nil {
		return nil
	}
	views := make(map[string]taskStateView, len(states))
	for name, state := range states {
		view := taskStateView{TaskState: state}
		for _, event := range state.Events {
			view.Events = append(view.Events, showTaskEvent(event))
		}
		views[name] = view
	}
	return views
}

func showTaskEvent(event *model.TaskEvent) taskEventView {
	view := taskEventView{TaskEvent: event, Details: neverNull(event.Details)}
	field, detail := &view.Message, "message"
	switch event.Type {
	case model.EventDownloadFailed:
		field, detail = &view.DownloadError, "download_error"
	case model.EventDriverFailure:
		field, detail = &view.DriverError, "driver_error"
	case model.EventDriver:
		field, detail = &view.DriverMessage, "driver_message"
	case model.EventKilling:
		field, detail = &view.KillReason, "kill_reason"
	case model.EventRestarting, model.EventNotRestarting, model.EventRestartSignaled:
		field, detail = &view.RestartReason, "restart_reason"
	case model.EventSetupFailure:
		field, detail = &view.SetupError, "setup_error"
	case model.EventSignaling:
		field, detail = &view.TaskSignalReason, "task_signal_reason"
	case model.EventFailedValidation:
		field, detail = &view.ValidationError, "validation_error"
	}
	*field, view.Details[detail] = event.DisplayMessage, event.DisplayMessage
	if event.FailsTask {
		view.Details["fails_task"] = "true"
	}
	return view
}
