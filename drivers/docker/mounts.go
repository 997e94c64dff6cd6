//go:build linux

package docker

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"

	"github.com/caravan-scheduler/nomad/internal/machine/runas"
	"github.com/caravan-scheduler/nomad/jobspec"
)

var propagations = map[string]mount.Propagation{
	"":              "",
	"private":       "",
	"host-to-task":  mount.PropagationRSlave,
	"bidirectional": mount.PropagationRShared,
}

func (p *plan) mounts() error {
	task, config, host := p.task, &p.config, p.create.HostConfig
	p.bind(task.AllocDir, "/alloc")
	for _, name := range []string{"local", "secrets"} {
		// An earlier run that mounted the task's folder may have left a link, which Docker would follow.
		folder := filepath.Join(task.Dir, name)
		if info, err := os.Lstat(folder); err == nil && !info.IsDir() {
			return fmt.Errorf("the task's %s is no longer a folder", name)
		}
		p.bind(folder, "/"+name)
	}

	// The operator chose these, as host volumes or through a device plugin.
	for _, m := range task.Mounts {
		propagation, known := propagations[m.Propagation]
		if !known {
			return fmt.Errorf("unknown propagation mode %q", m.Propagation)
		}
		host.Mounts = append(host.Mounts, mount.Mount{
			Type: mount.TypeBind, Source: m.HostPath, Target: filepath.Join("/", m.TaskPath), ReadOnly: m.ReadOnly,
			BindOptions: &mount.BindOptions{Propagation: propagation},
		})
	}
	for _, device := range task.Devices {
		p.addDevice(device.HostPath, device.TaskPath, device.Permissions)
	}

	var errs []error
	for _, device := range config.Devices {
		if !p.node.AllowPrivileged {
			errs = append(errs, p.mayLeave("device "+device.HostPath))
		}
		p.addDevice(device.HostPath, device.ContainerPath, device.CgroupPermissions)
	}
	host.VolumeDriver = config.VolumeDriver
	if host.VolumeDriver != "" {
		errs = append(errs, p.mayLeave("volume_driver"))
	}
	if config.OwnerDir != "" {
		errs = append(errs, p.addOwnerDir(config.OwnerDir))
	}
	for _, volume := range config.Volumes {
		errs = append(errs, p.addVolume(volume))
	}
	for _, m := range slices.Concat(config.Mount, config.Mounts) {
		errs = append(errs, p.addMount(m))
	}
	return errors.Join(errs...)
}

// mayLeave says whether the job may name something outside its allocation.
func (p *plan) mayLeave(what string) error {
	if p.task.Confined { // Docker would open it as root
		return fmt.Errorf("%s is outside the allocation, which a job that runs as its owner may not mount", what)
	}
	if p.node.Volumes.Enabled {
		return nil
	}
	return fmt.Errorf("%s is outside the allocation, which needs volumes { enabled = true } in this node's docker plugin block", what)
}

// bind adds a bind mount with the options of docker run -v.
func (p *plan) bind(source, target string, options ...string) {
	host := p.create.HostConfig
	if strings.Contains(source, ":") { // the short form, which alone can relabel, has no way to write it
		host.Mounts = append(host.Mounts, mount.Mount{Type: mount.TypeBind, Source: source, Target: target, ReadOnly: slices.Contains(options, "ro")})
		return
	}
	if label := p.node.Volumes.SELinuxLabel; label != "" && !slices.Contains(options, "z") && !slices.Contains(options, "Z") {
		options = append(options, label)
	}
	host.Binds = append(host.Binds, strings.TrimSuffix(source+":"+target+":"+strings.Join(options, ","), ":"))
}

func (p *plan) addDevice(source, target, permissions string) {
	p.create.HostConfig.Devices = append(p.create.HostConfig.Devices, container.DeviceMapping{
		PathOnHost: source, PathInContainer: cmp.Or(target, source), CgroupPermissions: cmp.Or(permissions, "rwm"),
	})
}

func (p *plan) addVolume(volume string) (err error) {
	parts := strings.Split(volume, ":")
	if len(parts) < 2 || len(parts) > 3 || slices.Contains(parts, "") {
		return fmt.Errorf(`volume %q must be "source:target" or "source:target:options"`, volume)
	}
	source, options := parts[0], []string(nil)
	if len(parts) == 3 {
		options = strings.Split(parts[2], ",")
	}
	if err := p.checkMountOptions(options...); err != nil {
		return err
	}
	if p.config.VolumeDriver == "" { // with one, a relative source names a volume
		if source, err = p.hostPath(source); err != nil {
			return err
		}
	}
	p.bind(source, parts[1], options...)
	return nil
}

func (p *plan) addMount(m jobspec.DockerMount) (err error) {
	added := mount.Mount{Type: mount.Type(cmp.Or(m.Type, "volume")), Source: m.Source, Target: m.Target, ReadOnly: m.ReadOnly}
	switch added.Type {
	case mount.TypeBind:
		added.BindOptions = &mount.BindOptions{Propagation: mount.Propagation(m.BindOptions.Propagation)}
		added.Source, err = p.hostPath(m.Source)
		err = errors.Join(err, p.checkMountOptions(m.BindOptions.Propagation))
	case mount.TypeVolume:
		options := m.VolumeOptions
		added.VolumeOptions = &mount.VolumeOptions{NoCopy: options.NoCopy, Labels: options.Labels}
		if p.task.Confined && m.Source != "" { // whoever knows its name shares it
			err = p.mayLeave("the volume " + m.Source)
		} else if options.DriverConfig.Name != "" || len(options.DriverConfig.Options) > 0 {
			// Even the local driver binds any path of the host if its options say so.
			err = p.mayLeave("a volume with driver_config")
			added.VolumeOptions.DriverConfig = &mount.Driver{Name: options.DriverConfig.Name, Options: options.DriverConfig.Options}
		}
	case mount.TypeTmpfs:
		added.TmpfsOptions = &mount.TmpfsOptions{SizeBytes: m.TmpfsOptions.Size, Mode: fs.FileMode(m.TmpfsOptions.Mode)}
	default:
		err = fmt.Errorf(`mount type %q must be "volume", "bind" or "tmpfs"`, m.Type)
	}
	p.create.HostConfig.Mounts = append(p.create.HostConfig.Mounts, added)
	return err
}

// hostPath resolves a mount's source, which is relative to the task's folder. Unless the
// operator allows more, it must stay in the allocation, also when links are followed.
func (p *plan) hostPath(source string) (string, error) {
	path := filepath.Clean(source)
	if !filepath.IsAbs(path) {
		path = filepath.Join(p.task.Dir, source)
	}
	outside := p.mayLeave(source)
	if outside == nil {
		return path, nil
	}
	allocation := filepath.Dir(p.task.Dir)
	inside, err := filepath.Rel(allocation, path)
	if err != nil || !filepath.IsLocal(inside) {
		return "", outside
	}
	root, err := os.OpenRoot(allocation)
	if err != nil {
		return "", err
	}
	defer root.Close()
	info, err := root.Stat(inside)
	if errors.Is(err, fs.ErrNotExist) {
		err = p.makeSource(root, inside)
	} else if err == nil {
		err = p.checkNotATopFolder(info)
	}
	if err != nil {
		return "", fmt.Errorf("%w (%w)", outside, err)
	}
	return p.guard(allocation, inside)
}

// makeSource makes a missing folder in the allocation's as Docker would, but without following a link out. That of a
// confined task is made with its owner's rights. They begin in the path's first folder, as the allocation's is closed.
func (p *plan) makeSource(allocation *os.Root, name string) error {
	if !p.task.Confined {
		return allocation.MkdirAll(name, 0o755)
	}
	first, rest, _ := strings.Cut(name, "/")
	folder, err := allocation.OpenRoot(first)
	if err != nil {
		return err
	}
	defer folder.Close()
	return runas.Named(p.task.User).Do(func() error { return folder.MkdirAll(rest, 0o755) })
}

// checkNotATopFolder refuses the allocation's folder, and those of other tasks. Whoever can write
// there can put links in place of the folders that every driver mounts.
func (p *plan) checkNotATopFolder(source fs.FileInfo) error {
	is := func(path string) bool {
		info, err := os.Stat(path)
		return err == nil && os.SameFile(source, info)
	}
	allocation := filepath.Dir(p.task.Dir)
	if is(allocation) {
		return errors.New("it is the allocation's own folder; mount a part of it")
	}
	folders, err := os.ReadDir(allocation)
	for _, folder := range folders {
		if path := filepath.Join(allocation, folder.Name()); path != p.task.Dir && path != p.task.AllocDir && is(path) {
			return errors.New("it is another task's folder; mount a part of it")
		}
	}
	return err
}
