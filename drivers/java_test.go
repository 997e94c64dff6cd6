//go:build linux && system

package drivers_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const greeter = `public class Greeter {
	public static void main(String[] args) throws Exception {
		System.out.println(System.getProperty("greeting") + " " + String.join("|", args) + " " + System.getProperty("user.name"));
		if (args.length == 0) Thread.sleep(600000);
		System.exit(args.length);
	}

	public static class Heap {
		public static void main(String[] args) {
			System.out.println(Runtime.getRuntime().maxMemory() <= 256 << 20);
		}
	}
}`

func TestJavaRunsAClassAndAJar(t *testing.T) {
	t.Parallel()
	built := t.TempDir()
	must(t, os.WriteFile(filepath.Join(built, "Greeter.java"), []byte(greeter), 0o644))
	// A runtime has the compiler's and the archiver's modules, without their commands.
	compile := exec.Command("sh", "-ec", `java -m jdk.compiler/com.sun.tools.javac.Main Greeter.java
		java -m jdk.jartool/sun.tools.jar.Main cfe app.jar Greeter Greeter.class`)
	compile.Dir = built
	if out, err := compile.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}

	n := newNode(t, "java", nil)
	about := n.Fingerprint(t.Context())
	if !about.Healthy || about.Attributes["driver.java.version"] == "" || !strings.Contains(about.Attributes["driver.java.vm"], "VM") {
		t.Errorf("fingerprint: %+v", about)
	}
	start := func(config object) *run {
		task := n.task("")
		task.Config, task.Resources.MemoryMB = config, 128
		task.Config["jvm_options"] = []any{"-Xmx32m", "-Dgreeting=hello"}
		must(t, os.CopyFS(filepath.Join(task.Dir, "local"), os.DirFS(built)))
		return n.start(task)
	}
	jar := start(object{"jar_path": "local/app.jar", "args": []any{"two words", "b"}, "ipc_mode": "host"})
	equal(t, "the jar's result", []any{jar.wait().Code, jar.log("stdout")}, []any{2, "hello two words|b nobody\n"})

	class := start(object{"class": "Greeter", "class_path": "/local"})
	class.awaitLine("hello  nobody")
	n.set.Close()
	n.open()
	must(t, n.Recover(t.Context(), class.h))
	must(t, n.Stop(t.Context(), class.h, "SIGTERM", patience))
	equal(t, "the code after SIGTERM", class.wait().Code, 143)

	sized := n.task("")
	sized.Config, sized.Resources.MemoryMB = object{"class": "Greeter$Heap", "class_path": "/local"}, 1024
	must(t, os.CopyFS(filepath.Join(sized.Dir, "local"), os.DirFS(built)))
	heap := n.start(sized)
	equal(t, "whether the heap is at most a quarter of the limit", []any{heap.wait().Code, heap.log("stdout")}, []any{0, "true\n"})

	greedy := n.task("")
	greedy.Config = object{"class": "Greeter", "cap_add": []any{"sys_admin"}}
	_, err := n.tryStart(greedy)
	failsWith(t, err, "allow_caps")
}
