//go:build !windows

package agentlog

import (
	"fmt"
	"log/syslog"
	"strings"

	"github.com/hashicorp/go-hclog"
)

var facilities = map[string]syslog.Priority{
	"KERN": syslog.LOG_KERN, "USER": syslog.LOG_USER, "MAIL": syslog.LOG_MAIL, "DAEMON": syslog.LOG_DAEMON,
	"AUTH": syslog.LOG_AUTH, "SYSLOG": syslog.LOG_SYSLOG, "LPR": syslog.LOG_LPR, "NEWS": syslog.LOG_NEWS,
	"UUCP": syslog.LOG_UUCP, "CRON": syslog.LOG_CRON, "AUTHPRIV": syslog.LOG_AUTHPRIV, "FTP": syslog.LOG_FTP,
	"LOCAL0": syslog.LOG_LOCAL0, "LOCAL1": syslog.LOG_LOCAL1, "LOCAL2": syslog.LOG_LOCAL2, "LOCAL3": syslog.LOG_LOCAL3,
	"LOCAL4": syslog.LOG_LOCAL4, "LOCAL5": syslog.LOG_LOCAL5, "LOCAL6": syslog.LOG_LOCAL6, "LOCAL7": syslog.LOG_LOCAL7,
}

// openSyslog connects to the daemon at addr, or with an empty network to this machine's.
func openSyslog(network, addr, facility string) (levelWriteCloser, error) {
	priority, ok := facilities[strings.ToUpper(facility)]
	if !ok {
		return nil, fmt.Errorf("syslog_facility must be a facility such as LOCAL0 or DAEMON, not %q", facility)
	}
	w, err := syslog.Dial(network, addr, priority, "nomad")
	if err != nil {
		return nil, fmt.Errorf("enable_syslog: %w", err)
	}
	return syslogWriter{w}, nil
}

type syslogWriter struct{ *syslog.Writer }

func (w syslogWriter) LevelWrite(level hclog.Level, line []byte) (int, error) {
	write := w.Debug
	switch level {
	case hclog.Info:
		write = w.Info
	case hclog.Warn:
		write = w.Warning
	case hclog.Error:
		write = w.Err
	}
	return len(line), write(string(line))
}
