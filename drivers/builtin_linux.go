package drivers

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/caravan-scheduler/nomad/drivers/docker"
	"github.com/caravan-scheduler/nomad/drivers/exec"
	"github.com/caravan-scheduler/nomad/drivers/host"
	"github.com/caravan-scheduler/nomad/drivers/java"
	"github.com/caravan-scheduler/nomad/drivers/qemu"
	"github.com/caravan-scheduler/nomad/drivers/rawexec"
	"github.com/caravan-scheduler/nomad/drivers/supervisor"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

func (s *Set) addBuiltIn(cfg Config) error {
	client := supervisor.NewClient(filepath.Join(cfg.StateDir, "supervisor"), cfg.Logger.Named("supervisor"))
	s.closers = append(s.closers, client.Close)
	cfg.CgroupParent = cmp.Or(cfg.CgroupParent, defaultCgroupParent())
	s.builtIn = builtInState{config: cfg, supervisor: client}
	constructors := map[string]func(Config, *supervisor.Client) (driver.Driver, error){
		"docker":   s.newDocker,
		"exec":     newExec,
		"host":     newHost,
		"java":     newJava,
		"qemu":     newQEMU,
		"raw_exec": newRawExec,
	}
	for _, name := range slices.Sorted(maps.Keys(constructors)) {
		if !cfg.allows(name) {
			continue
		}
		d, err := constructors[name](cfg, client)
		if err != nil {
			return fmt.Errorf("plugin %q: %w", name, err)
		}
		s.Drivers[name] = d
	}
	return nil
}

func defaultCgroupParent() string {
	if _, err := os.Stat("/sys/fs/cgroup/cgroup.controllers"); err == nil {
		return "nomad.slice"
	}
	return "nomad"
}

// decode fills a driver's settings: first from the client's options, each of which is given
// with the setting that it is an older name for, and then from the plugin block.
func (c Config) decode(name string, into any, older map[string]any) error {
	for option, setting := range older {
		text, set := c.Options[option]
		if !set {
			continue
		}
		switch setting := setting.(type) {
		case *string:
			*setting = text
		case *[]string:
			*setting, _ = c.list(option)
		case *bool:
			value, err := strconv.ParseBool(strings.TrimSpace(text))
			if err != nil {
				return fmt.Errorf("client option %q is %q; it must be true or false", option, text)
			}
			*setting = value
		}
	}
	return jobspec.DecodeConfig(c.plugin(name).Config, into)
}

func newRawExec(cfg Config, client *supervisor.Client) (driver.Driver, error) {
	d := &rawexec.Driver{Client: client, Config: rawexec.Config{Enabled: cfg.Dev}, CgroupParent: cfg.CgroupParent}
	return d, cfg.decode("raw_exec", &d.Config, map[string]any{
		"driver.raw_exec.enable":     &d.Config.Enabled,
		"driver.raw_exec.no_cgroups": &d.Config.NoCgroups,
	})
}

func newHost(cfg Config, client *supervisor.Client) (driver.Driver, error) {
	d := &host.Driver{Client: client, Config: host.Config{Enabled: true}, CgroupParent: cfg.CgroupParent}
	return d, cfg.decode("host", &d.Config, nil)
}

// execConfig returns the settings that the client block gives to exec, and to the drivers that are a layer on it.
func execConfig(cfg Config) exec.Config {
	config := exec.DefaultConfig()
	config.ChrootEnv, config.DataDir, config.CgroupParent = cfg.ChrootEnv, cfg.DataDir, cfg.CgroupParent
	if denied, set := cfg.list("user.denylist", "user.blacklist"); set {
		config.DeniedUsers = denied
	}
	return config
}

func newExec(cfg Config, client *supervisor.Client) (driver.Driver, error) {
	config := execConfig(cfg)
	if err := cfg.decode("exec", &config, nil); err != nil {
		return nil, err
	}
	return exec.New(client, config)
}

func newJava(cfg Config, client *supervisor.Client) (driver.Driver, error) {
	config := execConfig(cfg)
	if err := cfg.decode("java", &config, nil); err != nil {
		return nil, err
	}
	isolated, err := exec.New(client, config)
	return &java.Driver{Driver: isolated}, err
}

func newQEMU(cfg Config, client *supervisor.Client) (driver.Driver, error) {
	isolated, err := exec.New(client, execConfig(cfg))
	if err != nil {
		return nil, err
	}
	d := &qemu.Driver{Driver: isolated}
	return d, cfg.decode("qemu", &d.Config, nil)
}

func (s *Set) newDocker(cfg Config, client *supervisor.Client) (driver.Driver, error) {
	config := docker.DefaultConfig()
	err := cfg.decode("docker", &config, map[string]any{
		"docker.endpoint":             &config.Endpoint,
		"docker.tls.cert":             &config.TLS.Cert,
		"docker.tls.key":              &config.TLS.Key,
		"docker.tls.ca":               &config.TLS.CA,
		"docker.auth.config":          &config.Auth.Config,
		"docker.auth.helper":          &config.Auth.Helper,
		"docker.cleanup.image":        &config.GC.Image,
		"docker.cleanup.container":    &config.GC.Container,
		"docker.volumes.enabled":      &config.Volumes.Enabled,
		"docker.volumes.selinuxlabel": &config.Volumes.SELinuxLabel,
		"docker.privileged.enabled":   &config.AllowPrivileged,
		"docker.caps.allowlist":       &config.AllowCaps,
		"docker.caps.whitelist":       &config.AllowCaps,
	})
	if err != nil {
		return nil, err
	}
	if s.checkingFiles {
		daemon, err := config.Client()
		if err != nil {
			return nil, err
		}
		_ = daemon.Close() // it has not connected
	}
	if s.onlyChecking {
		return nil, config.Validate()
	}
	d, err := docker.New(client, config, filepath.Join(cfg.StateDir, "docker"), cfg.Logger.Named("docker"))
	if err != nil {
		return nil, err
	}
	d.HasLogins = cfg.HasLogins
	ctx, cancel := context.WithCancel(context.Background())
	var collecting sync.WaitGroup
	collecting.Go(func() { d.Run(ctx) })
	s.closers = append(s.closers, cancel, collecting.Wait)
	return d, nil
}

// endWithAgent keeps a killed agent from leaving its plugins behind.
func endWithAgent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
