package model

import "time"

// Task is one process or container of a group.
type Task struct {
	Name            string            `hcl:",label"`
	Driver          string            `hcl:"driver,optional"`
	User            string            `hcl:"user,optional"`
	Lifecycle       *TaskLifecycle    `hcl:"lifecycle,block"`
	Config          map[string]any    `hcl:"config,block"`
	Constraints     []*Constraint     `hcl:"constraint,block" model:"inplace"`
	Affinities      []*Affinity       `hcl:"affinity,block"`
	Env             map[string]string `hcl:"env,block"`
	Services        []*Service        `hcl:"service,block" model:"inplace"`
	Resources       *Resources        `hcl:"resources,block"`
	RestartPolicy   *RestartPolicy    `hcl:"restart,block" model:"inplace"`
	Meta            map[string]string `hcl:"meta,block"`
	KillTimeout     *time.Duration    `hcl:"kill_timeout,optional" model:"inplace"`
	KillSignal      string            `hcl:"kill_signal,optional" model:"inplace"`
	ShutdownDelay   time.Duration     `hcl:"shutdown_delay,optional" model:"inplace"`
	LogConfig       *LogConfig        `hcl:"logs,block"`
	Artifacts       []*Artifact       `hcl:"artifact,block"`
	Templates       []*Template       `hcl:"template,block"`
	Vault           *Vault            `hcl:"vault,block"`
	DispatchPayload *DispatchPayload  `hcl:"dispatch_payload,block"`
	VolumeMounts    []*VolumeMount    `hcl:"volume_mount,block"`
	Leader          bool              `hcl:"leader,optional"`
	Kind            string            `hcl:"kind,optional"`
	CSIPluginConfig *CSIPluginConfig  `hcl:"csi_plugin,block"`
	ScalingPolicies []*ScalingPolicy  `hcl:"scaling,block" model:"inplace"`
	Actions         []*Action         `hcl:"action,block" model:"inplace" cbor:",omitempty"`
	Secrets         []*Secret         `hcl:"secret,block" model:"unsupported" cbor:",omitempty"`
	Schedule        *TaskSchedule     `hcl:"schedule,block" model:"unsupported" cbor:",omitempty"`

	// Identity is the default one of the task's identity blocks, and Identities are those with a name.
	Identity   *WorkloadIdentity
	Identities []*WorkloadIdentity `hcl:"identity,block" json:",omitempty"`
	// Consul replaces the group's, and asks for a Consul token.
	Consul *Consul `hcl:"consul,block" json:",omitempty"`

	Warning  *Warning  `hcl:"warning,block" model:"inplace" json:",omitempty"`
	Terminal *Terminal `hcl:"terminal,block" json:",omitempty"`
}

// Warning is a signal that gives a task time to save its work, before its group's time limit or an eviction.
type Warning struct {
	Signal string        `hcl:"signal,optional"`
	Before time.Duration `hcl:"before,optional"`
}

// maxEvictionWarning keeps a task from holding up for long the job that evicts it.
const maxEvictionWarning = 5 * time.Minute

// BeforeEviction returns how long an eviction waits after the warning, which may be nil.
func (w *Warning) BeforeEviction() time.Duration { return min(Value(w).Before, maxEvictionWarning) }

// Terminal is an interactive command beside a task, which outlasts its user's connection. The task
// gets SIGHUP when the command has ended, or when nobody has been attached for Grace.
type Terminal struct {
	Command []string      `hcl:"command,optional"`
	Grace   time.Duration `hcl:"grace,optional"`
}

// Action returns the action of that name, or nil.
func (t *Task) Action(name string) *Action {
	for _, a := range t.Actions {
		if a.Name == name {
			return a
		}
	}
	return nil
}

// Action is a command that users can run inside a task by its name.
type Action struct {
	Name    string   `hcl:",label"`
	Command string   `hcl:"command,optional"`
	Args    []string `hcl:"args,optional"`
}

// The hooks of a task's lifecycle.
const (
	HookPrestart  = "prestart"
	HookPoststart = "poststart"
	HookPoststop  = "poststop"
)

// TaskLifecycle runs a task before, beside or after the main tasks.
type TaskLifecycle struct {
	Hook    string `hcl:"hook,optional"`
	Sidecar bool   `hcl:"sidecar,optional"`
}

// LogConfig bounds the disk that a task's output takes.
type LogConfig struct {
	MaxFiles      *int  `hcl:"max_files,optional"`
	MaxFileSizeMB *int  `hcl:"max_file_size,optional"`
	Disabled      bool  `hcl:"disabled,optional"`
	Enabled       *bool `hcl:"enabled,optional" model:"obsolete"`
}

// Artifact is a file that is downloaded before a task starts.
type Artifact struct {
	GetterSource   string            `hcl:"source,optional"`
	GetterOptions  map[string]string `hcl:"options,block"`
	GetterHeaders  map[string]string `hcl:"headers,block"`
	GetterMode     string            `hcl:"mode,optional"`
	RelativeDest   string            `hcl:"destination,optional"`
	GetterInsecure bool              `hcl:"insecure,optional" cbor:",omitempty"`
	Chown          bool              `hcl:"chown,optional" cbor:",omitempty"`
}

// Template is a file that is rendered for a task and kept up to date.
type Template struct {
	SourcePath    string         `hcl:"source,optional"`
	DestPath      string         `hcl:"destination,optional"`
	EmbeddedTmpl  string         `hcl:"data,optional"`
	ChangeMode    string         `hcl:"change_mode,optional"`
	ChangeScript  *ChangeScript  `hcl:"change_script,block"`
	ChangeSignal  string         `hcl:"change_signal,optional"`
	Splay         *time.Duration `hcl:"splay,optional"`
	Perms         string         `hcl:"perms,optional"`
	UID           *int           `hcl:"uid,optional" json:"Uid"`
	GID           *int           `hcl:"gid,optional" json:"Gid"`
	LeftDelim     string         `hcl:"left_delimiter,optional"`
	RightDelim    string         `hcl:"right_delimiter,optional"`
	Envvars       bool           `hcl:"env,optional"`
	Wait          *WaitConfig    `hcl:"wait,block"`
	ErrMissingKey bool           `hcl:"error_on_missing_key,optional"`
	Once          bool           `hcl:"once,optional" cbor:",omitempty"`
	VaultGrace    time.Duration  `hcl:"vault_grace,optional" model:"obsolete"`
}

// ChangeScript runs inside a task when its template changes.
type ChangeScript struct {
	Command          string         `hcl:"command,optional"`
	Args             []string       `hcl:"args,optional"`
	Timeout          *time.Duration `hcl:"timeout,optional"`
	FailOnError      bool           `hcl:"fail_on_error,optional"`
	RunOnFirstRender bool           `hcl:"run_on_first_render,optional" model:"unsupported" cbor:",omitempty"`
}

// WaitConfig lets a template's inputs settle before it is rendered again.
type WaitConfig struct {
	Min *time.Duration `hcl:"min,optional"`
	Max *time.Duration `hcl:"max,optional"`
}

// Vault asks for a Vault token. The task logs in for it under Role, or the servers issue one with Policies.
type Vault struct {
	Policies     []string `hcl:"policies,optional"`
	Namespace    string   `hcl:"namespace,optional"`
	Env          *bool    `hcl:"env,optional"`
	DisableFile  bool     `hcl:"disable_file,optional"`
	ChangeMode   string   `hcl:"change_mode,optional"`
	ChangeSignal string   `hcl:"change_signal,optional"`

	Role    string `hcl:"role,optional" json:",omitempty"`
	Cluster string `hcl:"cluster,optional" json:",omitempty"`
	// AllowTokenExpiration is for a task that needs Vault only as it starts: its token is not renewed.
	AllowTokenExpiration bool `hcl:"allow_token_expiration,optional" json:",omitempty"`
}

// DispatchPayload names the file that receives a dispatched job's payload.
type DispatchPayload struct {
	File string `hcl:"file,optional"`
}

// VolumeMount puts one of the group's volumes inside a task.
type VolumeMount struct {
	Volume          string `hcl:"volume,optional"`
	Destination     string `hcl:"destination,optional"`
	ReadOnly        bool   `hcl:"read_only,optional"`
	PropagationMode string `hcl:"propagation_mode,optional"`
	SELinuxLabel    string `hcl:"selinux_label,optional" model:"unsupported" cbor:",omitempty"`
}
