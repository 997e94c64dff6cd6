//go:build !windows

package agentlog

import (
	"net"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
)

func TestSyslogGetsFacilityAndSeverity(t *testing.T) {
	daemon, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer daemon.Close()
	writer, err := openSyslog("udp", daemon.LocalAddr().String(), "local1")
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	hclog.New(&hclog.LoggerOptions{Output: &outputs{stdout: t.Output(), syslog: writer}}).Warn("disk is full")

	packet := make([]byte, 1024)
	n, _, err := daemon.ReadFrom(packet)
	const local1Warning = "<140>"
	if got := string(packet[:n]); err != nil || !strings.HasPrefix(got, local1Warning) || !strings.Contains(got, "disk is full") {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestTheFacilityCountsOnceSyslogIsEnabled(t *testing.T) {
	for _, enabled := range []bool{false, true} {
		if _, err := Open(Config{EnableSyslog: enabled, SyslogFacility: "nonesuch"}, t.Output()); (err != nil) != enabled {
			t.Errorf("with enable_syslog = %t: %v", enabled, err)
		}
	}
}
