//go:build linux

package exec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/drivers/capability"
	"github.com/caravan-scheduler/nomad/drivers/supervisor"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

const defaultUser = "nobody"

// defaultRoot is what tasks see of the host when the client has no chroot_env.
var defaultRoot = []string{
	"/bin", "/etc", "/lib", "/lib32", "/lib64", "/sbin", "/usr",
	"/run/resolvconf", "/run/systemd/resolve",
	// The C library asks through these for accounts that are not in /etc/passwd, as from LDAP.
	"/run/samba/winbindd", "/run/systemd/userdb", "/var/lib/sss/mc", "/var/lib/sss/pipes", "/var/run/nscd", "/var/run/nslcd",
}

// Config is the driver's plugin block, and the client's settings that concern it.
type Config struct {
	DefaultPIDMode string   `hcl:"default_pid_mode,optional"`
	DefaultIPCMode string   `hcl:"default_ipc_mode,optional"`
	NoPivotRoot    bool     `hcl:"no_pivot_root,optional"`
	NoSeccomp      bool     `hcl:"no_seccomp,optional"`
	AllowCaps      []string `hcl:"allow_caps,optional"`

	// ChrootEnv maps paths of the host to where tasks see them.
	ChrootEnv map[string]string
	// DeniedUsers are the accounts that no task may run as, under any name.
	DeniedUsers  []string
	DataDir      string
	CgroupParent string
}

// DefaultConfig returns the settings of an agent that gives none.
func DefaultConfig() Config {
	return Config{DefaultPIDMode: "private", DefaultIPCMode: "private", AllowCaps: capability.Default(), DeniedUsers: []string{"root"}}
}

// Driver is the exec driver.
type Driver struct {
	*supervisor.Client
	config Config
	system []driver.Mount
}

// New checks the settings and returns the driver.
func New(client *supervisor.Client, config Config) (*Driver, error) {
	_, pidErr := sharesHost("default_pid_mode", config.DefaultPIDMode)
	_, ipcErr := sharesHost("default_ipc_mode", config.DefaultIPCMode)
	_, capsErr := capability.Parse(config.AllowCaps)
	if err := errors.Join(pidErr, ipcErr, capsErr); err != nil {
		return nil, err
	}
	if resolved, err := filepath.EvalSymlinks(config.DataDir); config.DataDir != "" && err == nil {
		config.DataDir = resolved
	}
	system, err := systemMounts(config)
	return &Driver{Client: client, config: config, system: system}, err
}

// systemMounts returns chroot_env as mounts, outer ones first.
func systemMounts(config Config) (mounts []driver.Mount, err error) {
	paths := config.ChrootEnv
	if len(paths) == 0 {
		paths = map[string]string{}
		for _, path := range slices.Concat(defaultRoot, missingTargets("/etc/resolv.conf", defaultRoot)) {
			paths[path] = path
		}
	}
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		source, err := filepath.EvalSymlinks(path)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
			continue // one list serves machines that differ
		} else if err != nil {
			return nil, fmt.Errorf("chroot_env: %w", err)
		}
		if inside, err := filepath.Rel(config.DataDir, source); err == nil && filepath.IsLocal(inside) {
			return nil, fmt.Errorf("chroot_env: %s is part of data_dir, which no task may see", path)
		}
		target := filepath.Join("/", paths[path])
		if target == "/" {
			return nil, fmt.Errorf("chroot_env: %s cannot be a task's whole root; list its folders", path)
		}
		mounts = append(mounts, driver.Mount{HostPath: path, TaskPath: target, ReadOnly: true})
	}
	slices.SortStableFunc(mounts, func(a, b driver.Mount) int { return cmp.Compare(a.TaskPath, b.TaskPath) })
	return mounts, nil
}

// missingTargets returns the path to which a link leads, if none of the folders holds it.
// NetworkManager, ConnMan and WSL each keep the resolver's settings in a place of their own.
func missingTargets(link string, folders []string) []string {
	holds := func(path string) bool {
		return slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(path, folder+"/") })
	}
	const maxLinks = 40 // as Linux follows
	for range maxLinks {
		target, err := os.Readlink(link)
		if err != nil {
			break
		}
		if !filepath.IsAbs(target) {
			target = filepath.Join(filepath.Dir(link), target)
		}
		if !holds(target) {
			return []string{target}
		}
		link = target
	}
	return nil
}

func sharesHost(key, mode string) (bool, error) {
	if mode != "private" && mode != "host" {
		return false, fmt.Errorf(`%s is %q; it must be "private" or "host"`, key, mode)
	}
	return mode == "host", nil
}

// Capabilities implements [driver.Driver].
func (*Driver) Capabilities() driver.Capabilities {
	return driver.Capabilities{Isolation: driver.IsolationChroot, Mounts: true, DefaultUser: defaultUser}
}

// Fingerprint implements [driver.Driver].
func (*Driver) Fingerprint(context.Context) model.DriverInfo {
	return supervisor.Fingerprint("exec", supervisor.CheckLimits())
}

// Start implements [driver.Driver].
func (d *Driver) Start(ctx context.Context, task *driver.Task, _ func(string)) (driver.Handle, error) {
	return d.LaunchAs(ctx, task, d.spec)
}

func (d *Driver) spec(task *driver.Task) (*supervisor.Spec, error) {
	var config jobspec.ExecConfig
	if err := jobspec.DecodeConfig(task.Config, &config); err != nil {
		return nil, err
	}
	account, userErr := d.account(cmp.Or(task.User, defaultUser))
	hostPID, pidErr := sharesHost("pid_mode", cmp.Or(config.PIDMode, d.config.DefaultPIDMode))
	hostIPC, ipcErr := sharesHost("ipc_mode", cmp.Or(config.IPCMode, d.config.DefaultIPCMode))
	granted, ambient, capsErr := capability.Resolve(d.config.AllowCaps, config.CapAdd, config.CapDrop)
	if err := errors.Join(userErr, pidErr, ipcErr, capsErr); err != nil {
		return nil, err
	}
	// An unprivileged user holds only what the job asked for, and the right to low ports. It
	// never holds the other defaults, which would make it root in all but name.
	defaults, _ := capability.Parse(capability.Default())
	ambient = slices.DeleteFunc(ambient, func(name string) bool { return slices.Contains(defaults, name) })
	if low := "CAP_NET_BIND_SERVICE"; slices.Contains(granted, low) {
		ambient = append(ambient, low)
	}
	if task.Confined {
		granted, ambient = nil, nil
		hostPID, hostIPC = false, false // whatever the node's defaults: owners without an account all run as nobody
	}
	return &supervisor.Spec{
		Task:         *task,
		Args:         append([]string{config.Command}, config.Args...),
		WorkDir:      config.WorkDir,
		Account:      account,
		CgroupParent: d.config.CgroupParent,
		Container: &supervisor.Container{
			System:       d.system,
			Hidden:       d.config.DataDir,
			HostPID:      hostPID,
			HostIPC:      hostIPC,
			Capabilities: granted,
			Ambient:      ambient,
			NoPivotRoot:  d.config.NoPivotRoot,
			Seccomp:      !d.config.NoSeccomp,
		},
	}, nil
}

func (d *Driver) account(name string) (*syscall.Credential, error) {
	account, err := supervisor.LookUpAccount(name)
	if err != nil {
		return nil, err
	}
	for _, deniedName := range d.config.DeniedUsers {
		if denied, err := supervisor.LookUpAccount(deniedName); err == nil && denied.Uid == account.Uid {
			return nil, fmt.Errorf("user %q is in this node's user.denylist", name)
		}
	}
	return account, nil
}
