package agentlog

import "errors"

func openSyslog(_, _, _ string) (levelWriteCloser, error) {
	return nil, errors.New("enable_syslog: Windows has no syslog")
}
