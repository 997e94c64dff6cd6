package jobspec

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
)

// accountless is whom the isolated tasks of an owner without a Unix account run as.
const accountless = "nobody"

// confinedKeys are the config keys, by driver, that give a task nothing beyond its account. A key
// that a driver gains later is refused until it is listed here. A plugin's driver is refused whole,
// since nothing tells what it would do with the task's user.
var confinedKeys = map[string][]string{
	model.HostDriver: {"command", "args", "work_dir", "stdout", "stderr"},
	"raw_exec":       {"command", "args"},
	"exec":           {"command", "args", "work_dir", "cap_drop"},
	"java":           {"class", "class_path", "jar_path", "jvm_options", "args", "work_dir", "cap_drop"},
	// The accelerator is left out, since "kvm" gives the task a device.
	"qemu": {"image_path", "drive_interface", "emulator", "machine_type", "graceful_shutdown", "guest_agent", "port_map", "args"},
	"docker": {
		"image", "force_pull", "image_pull_timeout", "auth", "auth_soft_fail",
		"entrypoint", "command", "args", "work_dir", "init", "interactive", "tty", "labels", "healthchecks",
		"network_mode", "hostname", "ports", "port_map", "dns_servers", "dns_search_domains", "dns_options", "extra_hosts",
		"volumes", "mount", "mounts", // the node keeps these inside the allocation
		"owner_dir", // the node opens it as the owner
		"readonly_rootfs", "cap_drop", "shm_size", "cpu_hard_limit", "cpu_cfs_period", "pids_limit", "oom_score_adj",
	},
}

// UsesDriver reports whether any task of a job has this driver.
func UsesDriver(job *model.Job, driver string) bool {
	return slices.ContainsFunc(job.TaskGroups, func(g *model.TaskGroup) bool {
		return slices.ContainsFunc(g.Tasks, func(t *model.Task) bool { return t.Driver == driver })
	})
}

// IsPersonal reports whether a job has something of its owner's: their secret variables, or a folder of theirs.
func IsPersonal(job *model.Job) bool {
	return len(job.SecretEnv) > 0 || job.SecretEnvID != "" || slices.ContainsFunc(job.TaskGroups, func(g *model.TaskGroup) bool {
		return slices.ContainsFunc(g.Tasks, func(t *model.Task) bool { return t.Driver == "docker" && t.Config["owner_dir"] != nil })
	})
}

// Confine has every task of a valid job run as the job's owner. It changes the job in place, and
// refuses one that asks for more than the owner's account has.
func Confine(job *model.Job) error {
	job.RunsAs = model.RunsAsOwner
	var errs []error
	for _, group := range job.TaskGroups {
		for _, task := range group.Tasks {
			if err := confineTask(task, job.OwnerAccount); err != nil {
				errs = append(errs, fmt.Errorf("task %q %w", task.Name, err))
			}
		}
		for _, volume := range group.CSIVolumes() {
			// Each would let a task past the permissions of the volume's files.
			if volume.AttachmentMode == model.AttachBlockDevice || volume.MountOptions != nil || SharesMounts(group, volume.Name) {
				errs = append(errs, fmt.Errorf("volume %q cannot be a block device or have mount_options, nor be mounted as bidirectional", volume.Name))
			}
		}
		if label := forwardedStaticPort(group); label != "" {
			errs = append(errs, fmt.Errorf("port %q cannot be static, since forwarding it would take the traffic of whatever else listens there", label))
		}
	}
	for _, name := range NativeServiceNames(job) {
		if strings.Contains(name, "${") { // the node would fill it in, after the servers have seen whose name it is
			errs = append(errs, fmt.Errorf("the name of service %q can use only ${JOB}, ${TASKGROUP}, ${TASK} and ${BASE}", name))
		}
	}
	return errors.Join(errs...)
}

// NativeServiceNames returns the names of a job's native services, as the job writes them.
func NativeServiceNames(job *model.Job) (names []string) {
	add := func(services []*model.Service) {
		for _, service := range services {
			if service.Provider == model.ProviderNomad {
				names = append(names, service.Name)
			}
		}
	}
	for _, group := range job.TaskGroups {
		add(group.Services)
		for _, task := range group.Tasks {
			add(task.Services)
		}
	}
	return names
}

func confineTask(task *model.Task, account string) error {
	allowed, known := confinedKeys[task.Driver]
	runAs := cmp.Or(account, accountless)
	switch {
	case !known:
		return fmt.Errorf("cannot use the driver %q, which cannot be held to an account", task.Driver)
	case account == "" && (task.Driver == model.HostDriver || task.Driver == "raw_exec"):
		return fmt.Errorf("cannot use the %s driver, since the owner has no Unix account", task.Driver)
	case task.CSIPluginConfig != nil:
		return errors.New("cannot be a csi_plugin, which is given other users' volumes")
	case task.User != "" && task.User != runAs:
		return fmt.Errorf("cannot run as %q; leave user out, and it runs as %q", task.User, runAs)
	}
	task.User = runAs
	for _, key := range slices.Sorted(maps.Keys(task.Config)) {
		if !slices.Contains(allowed, key) {
			return fmt.Errorf("cannot set %s in its config", key)
		}
	}
	if mode, set := task.Config["network_mode"]; set && mode != "host" && mode != "bridge" && mode != "none" {
		return errors.New(`can set network_mode only to "host", "bridge" or "none"`)
	}
	for _, mount := range task.VolumeMounts {
		if !slices.Contains([]string{"", "private", "host-to-task"}, mount.PropagationMode) {
			return fmt.Errorf("cannot mount volume %q with propagation_mode %q, by which its mounts would cover the node's files", mount.Volume, mount.PropagationMode)
		}
	}
	for _, template := range task.Templates {
		if template.UID != nil || template.GID != nil {
			return errors.New("cannot set a template's uid or gid")
		}
	}
	return nil
}

// forwardedStaticPort names a port that the node would forward, as root, from a number that the job chose.
func forwardedStaticPort(group *model.TaskGroup) string {
	networks := slices.Clone(group.Networks)
	forwards := slices.ContainsFunc(networks, func(n *model.Network) bool { return n.Mode != "" && n.Mode != "host" })
	for _, task := range group.Tasks {
		networks = append(networks, task.Resources.Networks...)
		forwards = forwards || task.Driver == "docker" && task.Config["network_mode"] != "host"
	}
	for _, network := range networks {
		if forwards && len(network.ReservedPorts) > 0 {
			return network.ReservedPorts[0].Label
		}
	}
	return ""
}
