//go:build linux && system

package drivers_test

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/caravan-scheduler/nomad/plugins/driver"
)

func TestAConfinedTaskPullsWithItsOwnLoginOnly(t *testing.T) {
	engine(t)
	registry := frontRegistry(t, func(w http.ResponseWriter, r *http.Request) bool {
		if user, password, _ := r.BasicAuth(); user == "me" && password == "secret" {
			return true
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
		return false
	})
	private := registry + publish(t)
	logins := filepath.Join(t.TempDir(), "config.json")
	must(t, os.WriteFile(logins, fmt.Appendf(nil, `{"auths": {%q: {"auth": %q}}}`, registry, base64.StdEncoding.EncodeToString([]byte("me:secret"))), 0o600))
	n := newNode(t, "docker", object{"auth": object{"config": logins}})
	start := func(image string, auth object) error {
		task := n.task("true")
		task.User, task.Confined, task.Config["image"] = "nobody", true, image
		if auth != nil {
			task.Config["auth"] = auth
		}
		_, err := n.tryStart(task)
		return err
	}
	must(t, start(private, object{"username": "me", "password": "secret"}))
	failsWith(t, start(private, nil), "pulling "+private)
	failsWith(t, start(dockerCLI(t, "inspect", "--format", "{{.Id}}", os.Getenv("COMPAT_IMAGE")), nil), "not its ID")
}

func TestDockerEntersAVolumeAsTheOwner(t *testing.T) {
	engine(t)
	n := newNode(t, "docker", nil)
	const inner = "/data/outer/inner"
	plain, withWorkDir := os.Getenv("TEST_REGISTRY")+publish(t), os.Getenv("TEST_REGISTRY")+"/test/workdir:1"
	id := dockerCLI(t, "create", os.Getenv("COMPAT_IMAGE"))
	dockerCLI(t, "commit", "--change", "WORKDIR "+inner, id, withWorkDir)
	dockerCLI(t, "rm", id)
	dockerCLI(t, "push", withWorkDir)

	volume := t.TempDir()
	must(t, os.Chmod(volume, 0o755))
	must(t, os.MkdirAll(filepath.Join(volume, "outer", "inner"), 0o755))
	for mode, want := range map[os.FileMode]string{0o755: inner, 0o700: ""} {
		must(t, os.Chmod(filepath.Join(volume, "outer"), mode))
		for image, workDir := range map[string]string{plain: inner, withWorkDir: ""} {
			task := n.task("pwd")
			task.User, task.Confined, task.Config["image"], task.Config["work_dir"] = "nobody", true, image, workDir
			task.Mounts = []driver.Mount{{HostPath: volume, TaskPath: "/data"}}
			r := n.start(task)
			r.wait()
			equal(t, image+" below a folder of mode "+mode.String(), strings.TrimSpace(r.log("stdout")), want)
		}
	}
}

// pushWith publishes the test image with a change to its config, after a script has run in it.
func pushWith(t *testing.T, script, change string) string {
	name := os.Getenv("TEST_REGISTRY") + "/test/" + strings.ToLower(rand.Text()) + ":1"
	id := dockerCLI(t, "create", "--network", "none", os.Getenv("COMPAT_IMAGE"), "sh", "-ec", script)
	dockerCLI(t, "start", "--attach", id)
	dockerCLI(t, "commit", "--change", change, id, name)
	dockerCLI(t, "rm", id)
	dockerCLI(t, "push", name)
	return name
}

func TestAConfinedTaskGetsNoLayerThatItsRegistryWithholds(t *testing.T) {
	engine(t)
	n := newNode(t, "docker", nil)
	private := pushWith(t, "echo "+rand.Text()+" >/secret", "LABEL a=b") // and it stays on the node
	path := strings.TrimPrefix(private, os.Getenv("TEST_REGISTRY"))
	config := strings.TrimPrefix(dockerCLI(t, "inspect", "--format", "{{.Id}}", private), "sha256:")
	read := func(registry string) (*run, error) {
		task := n.task("cat /secret")
		task.User, task.Confined, task.Config["image"] = "nobody", true, registry+path
		return n.tryStart(task)
	}
	// These are the registries of somebody who has learned the image's digests, and has only a part of its content.
	for _, has := range []string{"/manifests/", config} {
		_, err := read(frontRegistry(t, func(w http.ResponseWriter, r *http.Request) bool {
			if strings.Contains(r.URL.Path, "/blobs/") && !strings.Contains(r.URL.Path, has) {
				http.NotFound(w, r)
				return false
			}
			return true
		}))
		failsWith(t, err, "did not give the job's owner all of it")
	}

	var downloads atomic.Int32
	honest := frontRegistry(t, func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.Contains(r.URL.Path, "/blobs/") && !strings.Contains(r.URL.Path, config) {
			downloads.Add(1)
		}
		return true
	})
	for _, want := range []int32{2, 0} { // each layer, and only once
		r, err := read(honest)
		must(t, err)
		equal(t, "the exit code", r.wait().Code, 0)
		equal(t, "downloads", downloads.Swap(0), want)
	}
}

func TestAConfinedTaskGetsNoImageByItsDigestOrByRootsLogin(t *testing.T) {
	service := startPodman(t)
	var open atomic.Bool
	registry := frontRegistry(t, func(w http.ResponseWriter, r *http.Request) bool {
		// An engine that is let in stands for one that has root's login, or the image in its store.
		if open.Load() || !strings.Contains(r.UserAgent(), "caravan") {
			return true
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
		return false
	})
	name := registry + publish(t)
	dockerCLI(t, "pull", name)
	byDigest := dockerCLI(t, "inspect", "--format", "{{index .RepoDigests 0}}", name)
	for _, settings := range []object{nil, {"endpoint": service.endpoint()}} {
		n := newNode(t, "docker", settings)
		for _, image := range []string{name, byDigest} {
			task := n.task("true")
			task.User, task.Confined, task.Config["image"] = "nobody", true, image
			open.Store(false)
			_, err := n.tryStart(task)
			failsWith(t, err, "asking its registry as the job's owner")
			if settings == nil {
				open.Store(true)
				n.output(task)
			}
		}
	}
}

func TestDockerMakesNoMountPointInAVolumeForAConfinedTask(t *testing.T) {
	engine(t)
	testMountPointsStayOutOfVolumes(t, newNode(t, "docker", nil))
}

func TestPodmanMakesNoMountPointInAVolumeForAConfinedTask(t *testing.T) {
	testMountPointsStayOutOfVolumes(t, newNode(t, "docker", object{"endpoint": startPodman(t).endpoint()}))
}

func testMountPointsStayOutOfVolumes(t *testing.T, n *node) {
	volume, untouched := newVolume(t)
	linked := pushWith(t, "mkdir -p /run /var/a; ln -s ../run /var/run; ln -s ../../data/bob /var/a/out; ln -s /data/../run /var/a/through", "LABEL a=b")
	withVolume := pushWith(t, "true", "VOLUME /data/bob/new")
	for _, c := range []struct{ image, mount, refusal string }{
		{linked, "local:/data/bob/new", "lies inside the mount at /data"},
		{linked, "local:/var/a/out/new", "lies inside the mount at /data"},
		{linked, "local:/var/a/through/new", "lies inside the mount at /data"},
		{linked, "local:/alloc/new", "lies inside the mount at /alloc"},
		{withVolume, "local:/other", "lies inside the mount at /data"},
		{linked, "local:/other:rshared", `the option "rshared"`},
		{linked, "local:/other:O,upperdir=/etc", `the option "O"`},
		{linked, "local:/var/run/other:ro", ""},
	} {
		task := n.task("ls /data")
		task.User, task.Confined, task.Config["image"], task.Config["volumes"] = "nobody", true, c.image, []any{c.mount}
		task.Mounts = []driver.Mount{{HostPath: volume, TaskPath: "/data"}}
		if c.refusal == "" {
			equal(t, "the volume", n.output(task), "bob")
		} else {
			_, err := n.tryStart(task)
			failsWith(t, err, c.refusal)
		}
		untouched("beside " + c.mount)
	}

	hidden := pushWith(t, "mkdir -p /usr/lib; ln -s /data/bob/new /a; ln /a /usr/lib/libcuda.so.1", "LABEL a=b")
	for _, c := range []struct{ image, at, refusal string }{
		{linked, "/usr/lib/firmware", "leads to the mount at /usr/lib/firmware"},
		{hidden, "/data", "writes to /usr/lib/libcuda.so.1 as root"},
		{linked, "/data", ""},
	} {
		task := n.task("ls /data")
		task.User, task.Confined, task.Config["image"] = "nobody", true, c.image
		task.Mounts = []driver.Mount{{HostPath: volume, TaskPath: c.at}}
		task.Devices = []driver.Device{{HostPath: "/dev/null", TaskPath: "/dev/nvidia0"}}
		task.Env["NVIDIA_VISIBLE_DEVICES"] = "GPU-a"
		if c.refusal == "" {
			equal(t, "the volume beside a GPU", n.output(task), "bob")
		} else {
			_, err := n.tryStart(task)
			failsWith(t, err, c.refusal)
		}
	}
}

func TestDockerMountsNothingBehindAFolderThatIsClosedToTheOwner(t *testing.T) {
	engine(t)
	n := newNode(t, "docker", nil)
	task := n.task("true")
	task.User, task.Confined, task.Config["image"] = "nobody", true, os.Getenv("TEST_REGISTRY")+publish(t)
	task.Config["volumes"] = []any{"local/closed/inner:/inner"}
	must(t, os.MkdirAll(filepath.Join(task.Dir, "local/closed/inner"), 0o755))
	must(t, os.Chmod(filepath.Join(task.Dir, "local/closed"), 0o700))
	_, err := n.tryStart(task)
	failsWith(t, err, "permission denied")
}

func TestAConfinedTaskGetsNoImageWithADeviceFile(t *testing.T) {
	engine(t)
	// 240 is a number that Linux leaves to local use, so the file stands for no device.
	withDevice := pushWith(t, "mkdir /opt; mknod -m 666 /opt/spare b 240 0", "LABEL a=b")
	withNull := pushWith(t, "mknod -m 666 /null c 1 3", "LABEL a=b")
	for _, settings := range []object{nil, {"endpoint": startPodman(t).endpoint()}} {
		n := newNode(t, "docker", settings)
		for range 2 { // a refusal is not remembered as a pass
			task := n.task("true")
			task.User, task.Confined, task.Config["image"] = "nobody", true, withDevice
			_, err := n.tryStart(task)
			failsWith(t, err, `"/opt/spare" is a device file`)
		}
	}

	n := newNode(t, "docker", nil)
	task := n.task("echo ran")
	task.User, task.Confined, task.Config["image"] = "nobody", true, withNull
	equal(t, "the output of an image with a public device", n.output(task), "ran")
}

func TestAConfinedTasksPullMovesNoTagOfTheNode(t *testing.T) {
	engine(t)
	n := newNode(t, "docker", nil)
	name := pushWith(t, "echo published >/origin", "LABEL a=b")
	dockerCLI(t, "tag", pushWith(t, "echo built here >/origin", "LABEL a=b"), name)

	owners := n.task("cat /origin")
	owners.User, owners.Confined, owners.Config["image"] = "nobody", true, name
	equal(t, "the owner's image", n.output(owners), "published")
	others := n.task("cat /origin")
	others.Config["image"] = name
	equal(t, "the image of another job", n.output(others), "built here")
}

func TestAConfinedTaskCannotChooseItsGroups(t *testing.T) {
	engine(t)
	// nobody's group is 65534, and 4242 stands for a group that it is not in.
	const notRoots = "must belong to root and be writable by nobody else"
	image := func(script string) string { return pushWith(t, "mkdir -p /etc; "+script, "LABEL a=b") }
	ordinary := image("mkdir /store; printf 'root:x:0:\\n65534:x:65534:\\n' >/store/group; ln -s /store/group /etc/group; ln -s /store /other")
	cases := []struct{ image, mount, refusal string }{
		{image("echo 65534:x:4242: >/etc/group"), "local:/data", "has a group named 65534"},
		{image("touch /etc/group; chown 65534 /etc/group"), "local:/data", notRoots},
		{image("chmod 777 /etc"), "local:/data", notRoots},
		{image("ln -s /local/group /etc/group"), "local:/data", "lies inside the mount at /local"},
		{ordinary, "local:/etc/group", "cannot have a mount at /etc/group"},
		{ordinary, "local:/dev", "cannot have a mount at /dev"},
		{ordinary, "local:/other", "lies inside the mount at /other"},
		{ordinary, "local:/alloc/link", "lies inside the mount at /alloc"},
		{ordinary, "local:/data", ""},
	}
	for _, settings := range []object{nil, {"endpoint": startPodman(t).endpoint()}} {
		n := newNode(t, "docker", settings)
		for _, c := range cases {
			task := n.task("id -G")
			task.User, task.Confined, task.Config["image"], task.Config["volumes"] = "nobody", true, c.image, []any{c.mount}
			if c.refusal == "" {
				equal(t, "the groups", n.output(task), "65534")
				continue
			}
			r, err := n.tryStart(task)
			if err == nil {
				r.wait()
				t.Fatalf("the task ran with the groups %q, want a refusal with %q", r.log("stdout"), c.refusal)
			}
			failsWith(t, err, c.refusal)
		}
	}
}

// annotate publishes an image again under another tag, with an OCI manifest that has one annotation.
func annotate(t *testing.T, image, annotation string) string {
	registry, repository, _ := strings.Cut(strings.TrimSuffix(image, ":1"), "/")
	call := func(method, tag, header, mediaType string, body []byte) *http.Response {
		request, err := http.NewRequestWithContext(t.Context(), method, "http://"+registry+"/v2/"+repository+"/manifests/"+tag, bytes.NewReader(body))
		must(t, err)
		request.Header.Set(header, mediaType)
		reply, err := http.DefaultClient.Do(request)
		must(t, err)
		return reply
	}
	stored := call(http.MethodGet, "1", "Accept", "application/vnd.docker.distribution.manifest.v2+json", nil)
	defer stored.Body.Close()
	var manifest ocispec.Manifest
	must(t, json.NewDecoder(stored.Body).Decode(&manifest))
	manifest.MediaType, manifest.Config.MediaType = ocispec.MediaTypeImageManifest, ocispec.MediaTypeImageConfig
	for i := range manifest.Layers {
		manifest.Layers[i].MediaType = ocispec.MediaTypeImageLayerGzip
	}
	manifest.Annotations = map[string]string{annotation: "'test'"}
	text, err := json.Marshal(manifest)
	must(t, err)
	pushed := call(http.MethodPut, "2", "Content-Type", manifest.MediaType, text)
	defer pushed.Body.Close()
	equal(t, "the registry's answer", pushed.StatusCode, http.StatusCreated)
	return registry + "/" + repository + ":2"
}

func TestAConfinedTasksImageGivesPodmansRuntimeNoOrders(t *testing.T) {
	n := newNode(t, "docker", object{"endpoint": startPodman(t).endpoint()})
	task := func(annotation string) *driver.Task {
		task := n.task("echo ran")
		task.User, task.Confined, task.Config["image"] = "nobody", true, annotate(t, pushWith(t, "true", "LABEL a=b"), annotation)
		return task
	}
	equal(t, "the output of an image with a title", n.output(task("org.opencontainers.image.title")), "ran")
	_, err := n.tryStart(task("org.systemd.property.Description"))
	failsWith(t, err, `the annotation "org.systemd.property.Description"`)
}

func TestAConfinedTaskMakesNoUserNamespace(t *testing.T) {
	engine(t)
	for _, settings := range []object{nil, {"endpoint": startPodman(t).endpoint()}} {
		n := newNode(t, "docker", settings)
		task := n.task("unshare -Um true 2>&1 | grep -o 'not permitted'; true")
		task.User, task.Confined, task.Config["image"] = "nobody", true, os.Getenv("TEST_REGISTRY")+publish(t)
		equal(t, "what unshare says", n.output(task), "not permitted")
	}
}

func TestPodmanMakesNoMountPointInAVolumeForAConfinedInit(t *testing.T) {
	n := newNode(t, "docker", object{"endpoint": startPodman(t).endpoint()})
	volume, untouched := newVolume(t)
	const init = "mkdir -p /sbin /run /var/log; printf '#!/bin/sh\\n' >/sbin/init; chmod +x /sbin/init; "
	for _, link := range []string{"/var/log/journal", "/run/lock"} {
		task := n.task("")
		task.User, task.Confined, task.Config["image"] = "nobody", true, pushWith(t, init+"ln -s /data/bob/new "+link, "LABEL a=b")
		task.Config["command"], task.Config["args"], task.Config["work_dir"] = "/sbin/init", []any{}, "/"
		task.Mounts = []driver.Mount{{HostPath: volume, TaskPath: "/data"}}
		_, err := n.tryStart(task)
		untouched("with a link at " + link)
		failsWith(t, err, "lies inside the mount at /data")
	}

	task := n.task("true")
	task.User, task.Confined, task.Config["image"] = "nobody", true, pushWith(t, "ln -s /etc /run", "LABEL a=b")
	_, err := n.tryStart(task)
	failsWith(t, err, "/etc/group lies inside the mount at /run")
}
