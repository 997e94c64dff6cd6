//go:build linux

package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/cgroups"
	devices "github.com/opencontainers/cgroups/devices/config"
	"github.com/opencontainers/runc/libcontainer/configs"
	"golang.org/x/sys/unix"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// The parts of /proc and /sys that tell of the host or act on it, as container runtimes list them.
var (
	maskedPaths = []string{
		"/proc/acpi", "/proc/kcore", "/proc/keys", "/proc/latency_stats", "/proc/sched_debug", "/proc/scsi",
		"/proc/timer_list", "/proc/timer_stats", "/sys/firmware", "/sys/devices/virtual/powercap",
	}
	readOnlyPaths = []string{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"}
)

var propagations = map[string]int{
	"":              unix.MS_PRIVATE,
	"private":       unix.MS_PRIVATE,
	"host-to-task":  unix.MS_SLAVE,
	"bidirectional": unix.MS_SHARED,
}

// hasMountSetattr reports whether mounts below a bind can be made read-only too (Linux 5.12).
var hasMountSetattr = sync.OnceValue(func() bool {
	return !errors.Is(unix.MountSetattr(-1, "", 0, &unix.MountAttr{}), unix.ENOSYS)
})

// config describes the container to libcontainer.
func (c *container) config() (*configs.Config, error) {
	spec, isolation := c.Spec, c.Spec.Container
	root, err := filepath.EvalSymlinks(spec.Dir)
	if err != nil {
		return nil, err
	}
	const inert = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	config := &configs.Config{
		Rootfs:          root,
		NoPivotRoot:     isolation.NoPivotRoot,
		NoNewPrivileges: true,
		NoNewKeyring:    true, // runContainerInit makes it
		Namespaces:      configs.Namespaces{{Type: configs.NEWNS}},
		Capabilities:    c.capabilities(),
		Cgroups:         &cgroups.Cgroup{Path: spec.cgroupPath(), Resources: limits(spec.Resources)},
		Devices:         slices.Clone(standardDevices),
		MaskPaths:       slices.Clone(maskedPaths),
		ReadonlyPaths:   readOnlyPaths,
		Rlimits:         lockedMemory(spec),
		Mounts: []*configs.Mount{
			{Device: "proc", Source: "proc", Destination: "/proc", Flags: inert},
			{Device: "sysfs", Source: "sysfs", Destination: "/sys", Flags: inert | unix.MS_RDONLY},
			{Device: "tmpfs", Source: "tmpfs", Destination: "/dev", Flags: unix.MS_NOSUID, Data: "mode=755"},
			{Device: "devpts", Source: "devpts", Destination: "/dev/pts", Flags: unix.MS_NOSUID | unix.MS_NOEXEC, Data: "newinstance,ptmxmode=0666,mode=0620"},
			// Training frameworks need much of this. The task's memory limit bounds it.
			{Device: "tmpfs", Source: "shm", Destination: "/dev/shm", Flags: inert, Data: "mode=1777"},
			{Device: "mqueue", Source: "mqueue", Destination: "/dev/mqueue", Flags: inert},
		},
	}
	if !isolation.HostPID {
		config.Namespaces.Add(configs.NEWPID, fmt.Sprintf("/proc/%d/ns/pid", c.Reaper.PID))
	}
	if !isolation.HostIPC {
		config.Namespaces.Add(configs.NEWIPC, "")
	}
	if spec.Network != nil {
		config.Namespaces.Add(configs.NEWNET, spec.Network.Path)
	}

	shared := []driver.Mount{{HostPath: spec.AllocDir, TaskPath: "/alloc"}}
	for i, mount := range slices.Concat(isolation.System, shared, spec.Mounts) {
		isVolume := i >= len(isolation.System)+len(shared)
		if err := addBind(config, mount, isolation.Hidden, isVolume); err != nil {
			return nil, fmt.Errorf("%w: mounting %s: %w", driver.ErrInvalid, mount.TaskPath, err)
		}
	}
	c.addHostname(config)
	if spec.DNS != nil {
		config.Mounts = append(config.Mounts, &configs.Mount{
			Device: "bind", Source: c.resolvConf(), Destination: "/etc/resolv.conf", Flags: unix.MS_BIND | unix.MS_RDONLY,
		})
	}
	for _, device := range spec.Devices {
		node, err := deviceNode(device)
		if err != nil {
			return nil, fmt.Errorf("device %s: %w", device.HostPath, err)
		}
		config.Devices = append(config.Devices, node)
	}
	for _, node := range config.Devices {
		config.Cgroups.Devices = append(config.Cgroups.Devices, &node.Rule)
	}
	if spec.Confined && HasVolume(&spec.Task) {
		return config, c.secureMountPoints(config)
	}
	return config, nil
}

func (c *container) capabilities() *configs.Capabilities {
	all := c.Spec.Container.Capabilities
	if account := c.Spec.Account; account == nil || account.Uid == 0 {
		return &configs.Capabilities{Bounding: all, Permitted: all, Effective: all}
	}
	held := c.Spec.Container.Ambient
	return &configs.Capabilities{Bounding: all, Permitted: held, Effective: held, Inheritable: held, Ambient: held}
}

// addBind adds a mount, and covers the hidden folder if the mount contains it.
func addBind(config *configs.Config, m driver.Mount, hidden string, isVolume bool) error {
	source, err := filepath.EvalSymlinks(m.HostPath)
	if err != nil {
		return err
	}
	propagation, known := propagations[m.Propagation]
	if !known {
		return fmt.Errorf("unknown propagation mode %q", m.Propagation)
	}
	if propagation == unix.MS_SHARED {
		config.RootPropagation = unix.MS_SHARED | unix.MS_REC
	}
	mount := &configs.Mount{
		Device:           "bind",
		Source:           source,
		Destination:      filepath.Join("/", m.TaskPath),
		Flags:            unix.MS_BIND | unix.MS_REC | unix.MS_NOSUID,
		PropagationFlags: []int{propagation | unix.MS_REC},
	}
	if isVolume {
		kept, err := restrictionsOf(source)
		if err != nil {
			return err
		}
		mount.Flags |= kept
	}
	if m.ReadOnly {
		mount.Flags |= unix.MS_RDONLY
		if hasMountSetattr() {
			mount.RecAttr = &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}
		}
	}
	config.Mounts = append(config.Mounts, mount)
	if inside, err := filepath.Rel(source, hidden); hidden != "" && err == nil && filepath.IsLocal(inside) {
		config.MaskPaths = append(config.MaskPaths, filepath.Join(mount.Destination, inside))
	}
	return nil
}

// restrictionsOf returns the flags of the mount that holds a path. libcontainer gives a bind
// mount only the flags that it is told, and so would lift those that a volume was mounted with.
func restrictionsOf(path string) (flags int, _ error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(path, &stat); err != nil {
		return 0, err
	}
	for has, flag := range map[int]int{
		unix.ST_RDONLY: unix.MS_RDONLY, unix.ST_NODEV: unix.MS_NODEV, unix.ST_NOEXEC: unix.MS_NOEXEC,
		unix.ST_NOATIME: unix.MS_NOATIME, unix.ST_NODIRATIME: unix.MS_NODIRATIME,
	} {
		if int(stat.Flags)&has != 0 {
			flags |= flag
		}
	}
	return flags, nil
}

func deviceNode(device driver.Device) (*devices.Device, error) {
	var stat unix.Stat_t
	if err := unix.Stat(device.HostPath, &stat); err != nil {
		return nil, err
	}
	kind, isDevice := map[uint32]devices.Type{unix.S_IFCHR: devices.CharDevice, unix.S_IFBLK: devices.BlockDevice}[stat.Mode&unix.S_IFMT]
	if !isDevice {
		return nil, errors.New("not a device node")
	}
	return &devices.Device{
		Rule: devices.Rule{
			Type:        kind,
			Major:       int64(unix.Major(stat.Rdev)),
			Minor:       int64(unix.Minor(stat.Rdev)),
			Permissions: devices.Permissions(cmp.Or(device.Permissions, "rwm")),
			Allow:       true,
		},
		Path:     filepath.Join("/", cmp.Or(device.TaskPath, device.HostPath)),
		FileMode: 0o666, // the task was given the device, whoever it runs as; the rule limits it
	}, nil
}

func (c *container) resolvConf() string {
	return filepath.Join(c.stateRoot(), c.Spec.ID, "resolv.conf")
}

// WriteResolvConf writes the host's resolver settings, replacing each kind that dns has.
func WriteResolvConf(path string, dns *model.DNSConfig) error {
	for _, setting := range slices.Concat(dns.Servers, dns.Searches, dns.Options) {
		if strings.ContainsAny(setting, "\r\n\x00") { // the file is root's, so a job does not get to write lines of its own
			return fmt.Errorf("%w: the DNS setting %.100q has a line break or a NUL", driver.ErrInvalid, setting)
		}
	}
	var text strings.Builder
	host, _ := os.ReadFile("/etc/resolv.conf") // a host need not have one
	inherit := func(keyword string) {
		for line := range strings.Lines(string(host)) {
			if words := strings.Fields(line); len(words) > 0 && words[0] == keyword {
				fmt.Fprintln(&text, strings.Join(words, " "))
			}
		}
	}
	for _, server := range dns.Servers {
		fmt.Fprintln(&text, "nameserver", server)
	}
	if len(dns.Servers) == 0 {
		inherit("nameserver")
	}
	for _, line := range [][]string{append([]string{"search"}, dns.Searches...), append([]string{"options"}, dns.Options...)} {
		if len(line) > 1 {
			fmt.Fprintln(&text, strings.Join(line, " "))
		} else {
			inherit(line[0])
		}
	}
	if err := os.WriteFile(path, []byte(text.String()), 0o644); err != nil {
		return err
	}
	return os.Chmod(path, 0o644) // whatever the umask
}
