// Package agentlog sends an agent's log to its standard output, a rotated file,
// syslog and the operators who are watching it.
//
// Invariant: a watcher that falls behind loses lines, and never slows the agent.
package agentlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
)

// Config is the logging settings of an agent.
type Config struct {
	LogLevel           string `hcl:"log_level,optional"`
	LogJSON            bool   `hcl:"log_json,optional" json:"LogJson"`
	LogIncludeLocation bool   `hcl:"log_include_location,optional"`
	// LogFile is a path. One that ends in a separator is a folder for nomad.log.
	LogFile           string        `hcl:"log_file,optional"`
	LogRotateBytes    int64         `hcl:"log_rotate_bytes,optional"`
	LogRotateDuration time.Duration `hcl:"log_rotate_duration,optional"`
	// LogRotateMaxFiles is how many rotated files are kept. Zero keeps all.
	LogRotateMaxFiles int    `hcl:"log_rotate_max_files,optional"`
	EnableSyslog      bool   `hcl:"enable_syslog,optional"`
	SyslogFacility    string `hcl:"syslog_facility,optional"`
}

// ParseLevel reads the name of a level, in any case. The default is info.
func ParseLevel(name string) (hclog.Level, error) {
	level := hclog.LevelFromString(cmp.Or(name, "info"))
	if level == hclog.NoLevel {
		return hclog.Info, fmt.Errorf("log_level must be trace, debug, info, warn, error or off, not %q", name)
	}
	return level, nil
}

func (c Config) openLocalSyslog() (levelWriteCloser, error) {
	return openSyslog("", "", cmp.Or(c.SyslogFacility, "LOCAL0"))
}

// TrySyslog reports why [Open] could not log to syslog, if it is to. It logs nothing.
func (c Config) TrySyslog() error {
	if !c.EnableSyslog {
		return nil
	}
	daemon, err := c.openLocalSyslog()
	if err != nil {
		return err
	}
	return daemon.Close()
}

// Log is an agent's root logger.
type Log struct {
	hclog.InterceptLogger
	outputs *outputs
}

// Open returns a log that works even beside an error, so that the error can be logged.
func Open(cfg Config, stdout io.Writer) (*Log, error) {
	level, err := ParseLevel(cfg.LogLevel)
	out := &outputs{stdout: stdout}
	if err == nil && cfg.LogFile != "" {
		out.file, err = openFile(cfg, time.Now)
	}
	if err == nil && cfg.EnableSyslog {
		out.syslog, err = cfg.openLocalSyslog()
	}
	return &Log{outputs: out, InterceptLogger: hclog.NewInterceptLogger(&hclog.LoggerOptions{
		Level: level, JSONFormat: cfg.LogJSON, IncludeLocation: cfg.LogIncludeLocation, Output: out,
	})}, err
}

// Close closes the file and syslog.
func (l *Log) Close() (err error) {
	if l.outputs.file != nil {
		err = l.outputs.file.Close()
	}
	if l.outputs.syslog != nil {
		err = errors.Join(err, l.outputs.syslog.Close())
	}
	return err
}

type levelWriteCloser interface {
	hclog.LevelWriter
	io.Closer
}

// outputs writes to each destination whether or not another fails. hclog serializes calls.
type outputs struct {
	stdout io.Writer
	file   *rotatingFile
	syslog levelWriteCloser
}

func (o *outputs) Write(line []byte) (int, error) { return o.LevelWrite(hclog.Info, line) }

func (o *outputs) LevelWrite(level hclog.Level, line []byte) (int, error) {
	if o.file != nil {
		_, _ = o.file.Write(line) // there is nowhere to log a failure to log
	}
	if o.syslog != nil {
		_, _ = o.syslog.LevelWrite(level, line)
	}
	return o.stdout.Write(line)
}

// watchBuffer is how many lines a watcher may fall behind.
const watchBuffer = 512

// Watch sends the lines of level and above, whatever the log's own level, until ctx ends.
func (l *Log) Watch(ctx context.Context, level hclog.Level, json bool) *Watcher {
	w := &Watcher{lines: make(chan []byte, watchBuffer)}
	sink := hclog.NewSinkAdapter(&hclog.LoggerOptions{Level: level, JSONFormat: json, Output: w})
	l.RegisterSink(sink)
	context.AfterFunc(ctx, func() { l.DeregisterSink(sink) })
	return w
}

// Watcher follows a log.
type Watcher struct {
	lines   chan []byte
	dropped atomic.Int64
}

// Lines returns the lines as they are logged.
func (w *Watcher) Lines() <-chan []byte { return w.lines }

// Dropped returns how many lines were lost since it was last called.
func (w *Watcher) Dropped() int64 { return w.dropped.Swap(0) }

// Write takes one line from the logger.
func (w *Watcher) Write(line []byte) (int, error) {
	select {
	case w.lines <- append([]byte(nil), line...):
	default:
		w.dropped.Add(1)
	}
	return len(line), nil
}
