//go:build linux

package docker

import (
	"archive/tar"
	"bytes"
	"strings"
	"testing"
)

func TestAnOwnersImageOpensNoDevice(t *testing.T) {
	const isDevice = "is a device file"
	for _, c := range []struct {
		entry   tar.Header
		refusal string
	}{
		{tar.Header{Name: "bin/sh", Typeflag: tar.TypeReg, Mode: 0o755}, ""},
		{tar.Header{Name: "dev/null", Typeflag: tar.TypeChar, Devmajor: 1, Devminor: 3, Mode: 0o666}, ""},
		{tar.Header{Name: "dev/tty1", Typeflag: tar.TypeChar, Devmajor: 4, Devminor: 1, Mode: 0o600}, ""},
		{tar.Header{Name: "disk", Typeflag: tar.TypeBlock, Devmajor: 8, Mode: 0o606}, isDevice},
		{tar.Header{Name: "dev/groups", Typeflag: tar.TypeBlock, Devmajor: 8, Mode: 0o640, Gid: 1501}, isDevice},
		{tar.Header{Name: "own", Typeflag: tar.TypeChar, Devmajor: 1, Devminor: 1, Uid: 1501}, isDevice}, // its owner can change its mode
		{tar.Header{Name: "numbered-as-null", Typeflag: tar.TypeBlock, Devmajor: 1, Devminor: 3, Mode: 0o666}, isDevice},
		{tar.Header{Name: strings.Repeat("deep/", 500), Typeflag: tar.TypeDir, Mode: 0o755}, "longer than 2048 bytes"},
	} {
		var archive bytes.Buffer
		out := tar.NewWriter(&archive)
		must(t, out.WriteHeader(&c.entry))
		must(t, out.Close())
		err := refuseDeviceFiles(&archive)
		if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%.30s: got %v, want %q", c.entry.Name, err, c.refusal)
		}
	}
}
