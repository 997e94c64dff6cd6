//go:build linux

package java

import (
	"cmp"
	"context"
	"fmt"
	"regexp"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/drivers/exec"
	"github.com/caravan-scheduler/nomad/drivers/program"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// Driver is the java driver. Its plugin block is that of an exec driver of its own.
type Driver struct {
	*exec.Driver
	version program.Version
}

// versionText matches what "java -version" prints, after any notice of JAVA_TOOL_OPTIONS.
var versionText = regexp.MustCompile(`(?m)^\w+ version "([^"]+)".*\n(.*)\n(.*)`)

// Fingerprint implements [driver.Driver].
func (d *Driver) Fingerprint(ctx context.Context) model.DriverInfo {
	info := d.Driver.Fingerprint(ctx)
	if !info.Healthy {
		return info
	}
	path, err := program.Find("java")
	if err != nil {
		return model.DriverInfo{HealthDescription: "java is not on the agent's PATH"}
	}
	text, err := d.version.Of(ctx, path, "-version")
	if err != nil {
		return model.DriverInfo{Detected: true, HealthDescription: err.Error()}
	}
	info.Attributes = map[string]string{"driver.java": "1"}
	if lines := versionText.FindStringSubmatch(text); lines != nil {
		info.Attributes["driver.java.version"] = lines[1]
		info.Attributes["driver.java.runtime"] = lines[2]
		info.Attributes["driver.java.vm"] = lines[3]
	}
	return info
}

// Start implements [driver.Driver].
func (d *Driver) Start(ctx context.Context, task *driver.Task, progress func(string)) (driver.Handle, error) {
	var config jobspec.JavaConfig
	if err := jobspec.DecodeConfig(task.Config, &config); err != nil {
		return driver.Handle{}, fmt.Errorf("%w: %w", driver.ErrInvalid, err)
	}
	path, err := program.Find("java")
	if err != nil {
		return driver.Handle{}, err
	}
	args := arguments(&config, cmp.Or(task.Resources.MemoryMaxMB, task.Resources.MemoryMB))
	return d.Driver.Start(ctx, d.TaskFor(task, path, args, "work_dir", "pid_mode", "ipc_mode", "cap_add", "cap_drop"), progress)
}

func arguments(config *jobspec.JavaConfig, memoryLimitMB int) []string {
	// A task does not see its cgroup, so the JVM would size its heap by the node's memory, and be killed
	// before it had collected its garbage. The job's options come later, and so prevail.
	args := []string{fmt.Sprintf("-XX:MaxRAM=%dm", memoryLimitMB)}
	args = append(args, config.JVMOptions...)
	if config.ClassPath != "" {
		args = append(args, "-cp", config.ClassPath)
	}
	if config.JarPath != "" {
		args = append(args, "-jar", config.JarPath)
	}
	if config.Class != "" {
		args = append(args, config.Class)
	}
	return append(args, config.Args...)
}
