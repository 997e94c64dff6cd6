//go:build linux && cgo

// The shim is the parent of one task's main process, and writes down how that ended. See shim.go
// for its protocol. It is in C, and runs before the Go runtime, so that it starts in about a
// millisecond and costs almost no memory.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/keyctl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

// These are the descriptors of shim.go.
enum { CONTROL_FD = 3, STATUS_FD, STDOUT_FD, STDERR_FD, ENVIRONMENT_FD, MAIN_PID_FD };

static int read_fully(int fd, void *into, size_t size) {
	for (char *next = into; size > 0;) {
		ssize_t got = read(fd, next, size);
		if (got <= 0)
			return -1;
		next += got;
		size -= got;
	}
	return 0;
}

// report sends a number to the supervisor.
static void report(int32_t number) {
	if (write(CONTROL_FD, &number, sizeof number) != sizeof number)
		_exit(127);
}

// These are the steps of personal.go. A raw_exec task has none.
static enum { NO_STEP = -1, JOINING_CGROUP, DROPPING_ROOT, ENTERING_FOLDER, OPENING_STDOUT, OPENING_STDERR, RUNNING } step = NO_STEP;

// fail tells the supervisor why the program cannot be run.
static void fail(void) {
	int cause = errno;
	if (step != NO_STEP)
		report(step);
	report(cause);
	_exit(127);
}

static char *next_word(char **request) {
	char *word = *request;
	*request += strlen(word) + 1;
	return word;
}

static unsigned long next_number(char **request) { return strtoul(next_word(request), NULL, 10); }

// next_list reads a count and that many words, and returns them with a NULL at the end.
static char **next_list(char **request) {
	size_t count = next_number(request);
	char **list = calloc(count + 1, sizeof *list);
	if (list == NULL)
		fail();
	for (size_t i = 0; i < count; i++)
		list[i] = next_word(request);
	return list;
}

// become_account reads a count and that many IDs: none, or a user, its group and its other groups.
static void become_account(char **request) {
	size_t count = next_number(request);
	if (count == 0)
		return;
	uid_t user = next_number(request);
	gid_t group = next_number(request);
	gid_t *others = calloc(count, sizeof *others);
	if (others == NULL)
		fail();
	for (size_t i = 0; i < count - 2; i++)
		others[i] = next_number(request);
	if (setgroups(count - 2, others) || setgid(group) || setuid(user))
		fail();
}

static char *read_request(void) {
	uint32_t size;
	char *request;
	if (read_fully(CONTROL_FD, &size, sizeof size) || (request = malloc(size)) == NULL || read_fully(CONTROL_FD, request, size))
		_exit(127);
	return request;
}

// announce_main makes this process a task's main one. The supervisor records it before it sends a request.
static void announce_main(void) {
	if (setsid() < 0)
		_exit(127);
	report(getpid());
}

// run_program becomes a raw_exec task.
static void run_program(void) {
	announce_main();
	char *request = read_request();
	char *path = next_word(&request);
	char *folder = next_word(&request);
	char **args = next_list(&request);
	char **env = next_list(&request);
	become_account(&request);
	if (chdir(folder) || dup2(STDOUT_FD, STDOUT_FILENO) < 0 || dup2(STDERR_FD, STDERR_FILENO) < 0)
		fail();
	execve(path, args, env);
	fail();
}

// append_to sends a stream to a file, unless the path is empty. A FIFO without a reader fails at once.
static void append_to(const char *path, int stream) {
	if (*path == '\0')
		return;
	int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOCTTY | O_NONBLOCK | O_CLOEXEC, 0666);
	if (file < 0 || fcntl(file, F_SETFL, O_APPEND) || dup2(file, stream) < 0)
		fail();
}

// join_cgroups moves this process, which has one thread, into cgroups of v1 by their "tasks" files.
static void join_cgroups(char **files) {
	for (; *files != NULL; files++) {
		int file = open(*files, O_WRONLY | O_CLOEXEC);
		if (file < 0 || write(file, "0", 1) != 1 || close(file))
			fail();
	}
}

// run_as_person becomes a host task, or a command beside one. Root is dropped first, so that all
// which the job chose is done with the account's own rights.
static void run_as_person(void) {
	char *request = read_request();
	step = JOINING_CGROUP;
	int confined = next_number(&request);
	int mask = next_number(&request);
	char *folder = next_word(&request);
	char *stdout_path = next_word(&request);
	char *stderr_path = next_word(&request);
	char **args = next_list(&request);
	char **env = next_list(&request);
	join_cgroups(next_list(&request));
	step = DROPPING_ROOT;
	if (confined && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
		fail();
	// The agent's session keyring may hold root's keys. Where the call is missing or filtered, so are they.
	if (syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL) < 0 && errno != ENOSYS && errno != EPERM)
		fail();
	become_account(&request);

	umask(mask);
	step = ENTERING_FOLDER;
	if (chdir(folder))
		fail();
	step = OPENING_STDOUT;
	append_to(stdout_path, STDOUT_FILENO);
	step = OPENING_STDERR;
	append_to(stderr_path, STDERR_FILENO);
	step = RUNNING;
	environ = env; // whose PATH execvp searches
	execvp(args[0], args);
	fail();
}

// run_personal_task is run_as_person for a task's main process, whose output goes to its logs.
static void run_personal_task(void) {
	if (dup2(STDOUT_FD, STDOUT_FILENO) < 0 || dup2(STDERR_FD, STDERR_FILENO) < 0)
		_exit(127);
	announce_main();
	run_as_person();
}

static int has_unread(int fifo) {
	int bytes = 0;
	return ioctl(fifo, FIONREAD, &bytes) == 0 && bytes > 0;
}

// keep_output waits while the task's last output is unread, since a FIFO that nobody holds open
// loses it. A supervisor sends SIGCONT once it holds them. None will if our file was removed.
static void keep_output(void) {
	sigset_t release;
	sigemptyset(&release);
	sigaddset(&release, SIGCONT);
	const struct timespec pause = {.tv_sec = 1};
	struct stat status_file;
	while (has_unread(STDOUT_FD) || has_unread(STDERR_FD)) {
		if (sigtimedwait(&release, NULL, &pause) == SIGCONT)
			return;
		if (fstat(STATUS_FD, &status_file) || status_file.st_nlink == 0)
			return;
	}
}

// watch waits for the task's main process, records its end, and exits with its code.
static void watch(pid_t main_pid, pid_t supervisor) {
	int status;
	for (pid_t ended = 0; ended != main_pid;) {
		ended = wait(&status);
		if (ended < 0 && errno != EINTR)
			raise(SIGKILL); // any exit code could be taken for the task's
	}
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	dprintf(STATUS_FD, "%d %lld %ld\n", status, (long long)now.tv_sec, (long)now.tv_nsec);
	// A living supervisor makes the result durable itself.
	if (getppid() != supervisor)
		fsync(STATUS_FD);
	keep_output();
	_exit(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
}

// pass_gate returns once every other process has closed the pipe's writing end.
static void pass_gate(int gate[2]) {
	char nothing;
	close(gate[1]);
	if (read(gate[0], &nothing, 1) != 0)
		_exit(127);
	close(gate[0]);
}

__attribute__((constructor)) static void shim(void) {
	const char *kind = getenv("_NOMAD_SHIM");
	if (kind == NULL)
		return;
	if (strcmp(kind, "personal-command") == 0) {
		fcntl(CONTROL_FD, F_SETFD, FD_CLOEXEC);
		run_as_person();
	}
	int is_container = strcmp(kind, "container") == 0;
	pid_t supervisor = getppid();
	prctl(PR_SET_NAME, "nomad-shim");

	// Only SIGKILL ends a shim, so that a signal sent to everything leaves it to record the result.
	sigset_t all, before;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &before);
	for (int fd = CONTROL_FD; fd <= ENVIRONMENT_FD; fd++)
		fcntl(fd, F_SETFD, FD_CLOEXEC);

	// A container is started by a launcher in Go, which names its main process, and then leaves
	// that process to us by exiting.
	int pids[2];
	if (is_container && (prctl(PR_SET_CHILD_SUBREAPER, 1) || pipe2(pids, O_CLOEXEC)))
		_exit(127);
	// The child waits at this gate until we have closed CONTROL_FD. A task that stopped us before that
	// would leave the supervisor waiting for the end of that stream, and so for its launch, for ever.
	int gate[2];
	if (pipe2(gate, O_CLOEXEC))
		_exit(127);
	pid_t child = fork();
	if (child < 0)
		_exit(127);
	if (child == 0) {
		pass_gate(gate);
		sigprocmask(SIG_SETMASK, &before, NULL);
		close(STATUS_FD);
		close(ENVIRONMENT_FD);
		if (strcmp(kind, "personal") == 0)
			run_personal_task();
		if (!is_container)
			run_program();
		if (dup3(pids[1], MAIN_PID_FD, O_CLOEXEC) < 0) // in place of the reading end
			_exit(127);
		return;
	}

	close(CONTROL_FD);
	close(gate[0]);
	close(gate[1]);
	int32_t main_pid = child;
	if (is_container) {
		close(pids[1]);
		if (read_fully(pids[0], &main_pid, sizeof main_pid))
			main_pid = child; // the launcher failed
	}
	watch(main_pid, supervisor);
}
