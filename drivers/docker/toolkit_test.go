//go:build linux

package docker

import (
	"archive/tar"
	"bytes"
	"strings"
	"testing"
)

// archiveOf makes "a -> b" a symbolic link, "a == b" a second name of b, and "a: text" a file.
func archiveOf(t *testing.T, entries []string) *bytes.Buffer {
	var archive bytes.Buffer
	out := tar.NewWriter(&archive)
	for _, entry := range entries {
		if name, link, found := strings.Cut(entry, " -> "); found {
			must(t, out.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: link}))
		} else if name, first, found := strings.Cut(entry, " == "); found {
			must(t, out.WriteHeader(&tar.Header{Typeflag: tar.TypeLink, Name: name, Linkname: first}))
		} else {
			name, text, _ := strings.Cut(entry, ": ")
			must(t, out.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: name, Size: int64(len(text))}))
			_, err := out.Write([]byte(text))
			must(t, err)
		}
	}
	must(t, out.Close())
	return &archive
}

func TestTheToolkitReachesNoMountOfAJob(t *testing.T) {
	usual := []string{
		"lib -> usr/lib", "usr/bin/X11 -> .", "var/run -> /run", "etc/mtab -> ../proc/self/mounts", "run/shm -> /dev/shm",
		"usr/local/cuda -> /etc/alternatives/cuda", "etc/alternatives/cuda -> /opt/cuda-12", "app/data -> /data",
		"etc/ld.so.conf: include /etc/ld.so.conf.d/*.conf\n", "etc/ld.so.conf.d/cuda.conf: # /data\n/usr/local/cuda/lib64\n\n",
	}
	for _, c := range []struct{ mount, entries, refusal string }{
		{mount: "/home/ada"},
		{mount: "/var/lib/project"},
		{mount: "/etc/resolv.conf"},
		{mount: "/usr/lib/firmware", refusal: "the mount at /usr/lib/firmware"},
		{mount: "/lib/firmware", refusal: "the mount at /lib/firmware"},
		{mount: "/var", refusal: "the mount at /var"},
		{mount: "/opt/cuda-12/compat", refusal: "the mount at /opt/cuda-12/compat"},
		{entries: "usr/lib/libcuda.so.1 -> /data/bob/new", refusal: "the mount at /data"},
		{entries: "usr/lib/libcuda.so.1 -> /local/x/../../usr/y", refusal: "the mount at /local"},
		{entries: "opt/cuda-12/lib -> ../../app/data/bob", refusal: "the mount at /data"},
		{entries: "usr/share -> /", refusal: "/usr/share"},
		{entries: "a -> /data/bob;usr/share == a", refusal: "the mount at /data"},
		{entries: "usr/share -> /proc/self/root/data", refusal: "through /dev, /proc or /sys"},
		{entries: "usr/share -> /sys/a/b/../../../dev/null", refusal: "through /dev, /proc or /sys"},
		{entries: "usr/share -> share", refusal: "more than 40 links"},
		{entries: "etc/ld.so.conf.d/x.conf:  /data/bob =libc6", refusal: "the mount at /data"},
		{entries: "etc/ld.so.conf.d/x.conf: include /local/more", refusal: "includes"},
		{entries: "etc/ld.so.conf.d/x.conf -> /opt/x", refusal: "hides what ldconfig would read"},
	} {
		entries, points := usual, []string{"/data", "/local"}
		if c.entries != "" {
			entries = append(strings.Split(c.entries, ";"), usual...)
		} else {
			points = append(points, c.mount)
		}
		image, err := readOutline(archiveOf(t, entries))
		if err == nil {
			err = checkToolkitFolders(image, points)
		}
		if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%s%s: got %v, want %q", c.mount, c.entries, err, c.refusal)
		}
	}
}
