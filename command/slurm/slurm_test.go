package slurm

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/jobspec/submit"
)

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func refused(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got the error %v, want one with %q", err, words)
	}
}

func flags(t *testing.T, line string) settings {
	t.Helper()
	given, _, err := parseOptions(sbatchOptions, strings.Fields(line), true)
	if err != nil {
		t.Fatal(err)
	}
	return layered(given)
}

func TestOptionsAreReadAsGetoptDoes(t *testing.T) {
	given, args, err := parseOptions(sbatchOptions, strings.Fields("-HN2 --part gpu --mem=4G -c 3 run.sh -c 9"), true)
	if want := (settings{"hold": "", "nodes": "2", "partition": "gpu", "mem": "4G", "cpus-per-task": "3"}); err != nil || !maps.Equal(given, want) {
		t.Errorf("got %v, %v; want %v", given, err, want)
	}
	equal(t, "arguments", strings.Join(args, " "), "run.sh -c 9")
	for line, words := range map[string]string{"--licenses=a": "'--licenses'", "-Z": "'-Z'", "--gpus-per=1": "ambiguous", "--time": "requires", "--exclusive=user": "no value"} {
		_, _, err := parseOptions(sbatchOptions, []string{line}, true)
		refused(t, err, words)
	}
}

func TestDirectivesAreOutweighed(t *testing.T) {
	directives, err := readDirectives("#!/bin/sh\n\n#SBATCH -J 'a #1' --mem=1G # --mem=2G\n##SBATCH -N9\n#SBATCH -p a -t 5\ntrue\n#SBATCH -c 3\n", sbatchOptions)
	t.Setenv("SBATCH_PARTITION", "b")
	t.Setenv("SBATCH_TIMELIMIT", "6")
	given := layered(directives, fromEnvironment(sbatchOptions, "SBATCH_"), flags(t, "-t 7 --mem-per-cpu=3G"))
	if want := (settings{"job-name": "a #1", "partition": "b", "time": "7", "mem-per-cpu": "3G"}); err != nil || !maps.Equal(given, want) {
		t.Errorf("got %v, %v; want %v", given, err, want)
	}
	_, err = readDirectives("#!/bin/sh\n#SBATCH -J two words\n", sbatchOptions)
	refused(t, err, `line 2 of the script: "words"`)
}

func TestTimesAndSizes(t *testing.T) {
	for text, want := range map[string]string{
		"90": "1:30:00", "5:07": "5:07", "10:00:00": "10:00:00", "1-12": "1-12:00:00", "2-3:04": "2-03:04:00", "0-0:0:9": "0:09", "0": "UNLIMITED", "infinite": "UNLIMITED",
	} {
		limit, err := parseLimit(text)
		equal(t, text, fmt.Sprint(limitText(limit, shortClock), err), want+"<nil>")
	}
	_, err := parseLimit("9999999:00:00")
	refused(t, err, "century")
	for text, want := range map[string]int{"500": 500, "16g": 16384, "2GB": 2048, "1T": 1 << 20, "1025K": 2} {
		size, _ := parseMemory(text)
		equal(t, text, size, want)
	}
	now := time.Date(2030, 1, 31, 17, 0, 0, 0, time.UTC)
	for text, want := range map[string]string{
		"now+90": "2030-01-31T17:01:30", "now+2hours": "2030-01-31T19:00:00", "teatime": "2030-02-01T16:00:00", "18:30": "2030-01-31T18:30:00",
		"tomorrow": "2030-02-01T00:00:00", "0301": "2030-03-01T00:00:00", "03/01-08:00": "2030-03-01T08:00:00", "2030-03-01T08:00": "2030-03-01T08:00:00",
	} {
		at, _ := parseTime(text, now, true)
		equal(t, text, at.UTC().Format(timeLayout), want)
	}
}

func TestHostLists(t *testing.T) {
	names, _ := expandHosts("n[08-10,3],r[1-2]g[1,2] login")
	equal(t, "names", strings.Join(names, " "), "n08 n09 n10 n3 r1g1 r1g2 r2g1 r2g2 login")
	equal(t, "list", compressHosts(names), "n[08-10,3],r1g[1-2],r2g[1-2],login")
	for text, words := range map[string]string{"n[1-": "bad range", "n[3-1]": "backwards", "n[0-999]x[0-999]": "more than"} {
		_, err := expandHosts(text)
		refused(t, err, words)
	}
	for seed := range uint64(200) {
		rng, names := rand.New(rand.NewPCG(seed, 0)), []string(nil)
		for range 20 {
			names = append(names, fmt.Sprintf("%c%0*d", 'a'+rng.IntN(2), rng.IntN(3), 8+rng.IntN(4)))
		}
		if again, err := expandHosts(compressHosts(names)); err != nil || !slices.Equal(again, names) {
			t.Fatalf("seed %d: %v came back as %v, %v", seed, names, again, err)
		}
	}
}

func TestShapes(t *testing.T) {
	for line, want := range map[string]string{
		"-N3 -n7 -c2": "3,2(x2) tasks, 6 CPUs, 12000 MB, 0 GPUs",
		"-n8 --ntasks-per-node=4 --gpus-per-task=1":   "4(x2) tasks, 4 CPUs, 8000 MB, 4 GPUs",
		"-N2-4 -G4 --cpus-per-gpu=3 --mem-per-gpu=1G": "1(x2) tasks, 6 CPUs, 2048 MB, 2 GPUs",
		"-n8 -O":          "8 tasks, 1 CPUs, 2000 MB, 0 GPUs",
		"-n2 --mincpus=3": "2 tasks, 3 CPUs, 6000 MB, 0 GPUs",
		"--gres=gpu:a100 --tasks-per-node=2 --mem=500M": "2 tasks, 2 CPUs, 500 MB, 1 GPUs",
	} {
		s, _ := shapeOf(flags(t, line), 1)
		equal(t, line, fmt.Sprintf("%v tasks, %d CPUs, %d MB, %d GPUs", s.layout, s.cpus, s.memoryMB, s.gpus.Count), want)
	}
	for line, words := range map[string]string{
		"-N2 -G3": "evenly", "--gres=gpu:1 --gpus-per-node=2": "different GPUs", "--mem=1G --mem-per-cpu=1G": "together", "-N1 -n5 --ntasks-per-node=2": "do not fit", "-c0": "--cpus-per-task",
		"-N3-2": "range", "-N1-x": "range",
	} {
		_, err := shapeOf(flags(t, line), 1)
		refused(t, err, words)
	}
}

func TestTheShellAndGoExpandPatternsAlike(t *testing.T) {
	env := map[string]string{"SLURM_JOB_ID": "12", "SLURM_ARRAY_TASK_ID": "3", "SLURM_JOB_NAME": "it's $(id) `x`"}
	for pattern, want := range map[string]string{
		"%x-%A_%4a.%s": "it's $(id) `x`-12_0003.batch", "100%% $HOME/%J": "100% $HOME/12", `\%j`: "%j",
	} {
		name, _ := expandPattern(pattern, env)
		equal(t, pattern, name, want)
		word, _ := patternWord(pattern)
		printed, _ := exec.Command("sh", "-c", exports(env)+"printf %s "+word).Output()
		equal(t, pattern+" in the shell", string(printed), want)
	}
	_, err := patternWord("%q")
	refused(t, err, `"%q"`)
}

func TestAnArraysRows(t *testing.T) {
	job := &model.JobProgress{Number: 7, MemberNumbers: 7, Indexes: "0-5,9", Stopped: "4", Parallelism: 1, Runs: []model.MemberRun{
		{Index: 0, Outcome: model.RunFailed, ExitCode: 3}, {Index: 1, Outcome: model.RunEvicted}, {Index: 2, Outcome: model.RunRunning},
	}}
	describe := func(words ...string) string {
		references, _ := parseReferences(words)
		var lines []string
		for _, r := range narrow(rowsOfJob(job), references) {
			lines = append(lines, fmt.Sprint(r.id(), " ", r.number(), " ", r.state, " ", r.exitCode(), " ", r.reason()))
		}
		return strings.Join(lines, "; ")
	}
	equal(t, "all", describe("7"), "7_0 8 FAILED 3:0 NonZeroExitCode; 7_2 10 RUNNING 0:0 None; 7_4 12 CANCELLED 0:0 None; 7_[1,3,5,9%1] 7 PENDING 0:0 JobArrayTaskLimit")
	equal(t, "by index and by number", describe("7_[2,8],14"), "7_2 10 RUNNING 0:0 None; 7_9 14 PENDING 0:0 JobArrayTaskLimit")
}

func TestFormats(t *testing.T) {
	rows := []row{{job: &model.JobProgress{Number: 7, Name: "long\x1bname", TimeLimit: 26 * time.Hour}, state: pending}}
	var out strings.Builder
	for _, given := range []settings{{"format": "[%.4i|%6j|%t] 5%%"}, {"Format": "jobid:.6|,State:"}, {"format": "%.9l"}} {
		columns, err := columnsOf(given, "", queueFields)
		if err != nil || printColumns(&out, columns, rows, true) != nil {
			t.Fatal(err)
		}
	}
	equal(t, "output", out.String(), "[JOBI|NAME  |ST] 5%\n[   7|long?n|PD] 5%\n JOBID|STATE\n     7|PENDING\nTIME_LIMI\n1-02:00:00\n")
	_, err := parseAccountingFormat("jobid,MaxRSS")
	refused(t, err, "MaxRSS")
}

func TestStepsTakeWhatOthersHaveNotClaimed(t *testing.T) {
	claimed := map[string]model.StepClaim{"a": {CPUs: 3, Devices: []int{0}}}
	for line, want := range map[string]string{
		"-N1":                           "b: 4 CPUs, GPUs [], ranks [0];",
		"-N2":                           "",
		"--exact -n1 --gpus=1":          "a: 1 CPUs, GPUs [1], ranks [0];",
		"--exact -n1 --gpus=2":          "b: 1 CPUs, GPUs [0 1], ranks [0];",
		"--exact -n2 -N1":               "b: 2 CPUs, GPUs [], ranks [0 1];",
		"--exact -n2 --gpus-per-task=1": "a: 1 CPUs, GPUs [1], ranks [0];b: 1 CPUs, GPUs [0], ranks [1];",
		"--exact -r1":                   "b: 1 CPUs, GPUs [], ranks [0];",
	} {
		given, _, _ := parseOptions(srunOptions, strings.Fields(line), true)
		st := &step{given: given, exact: given.has("exact"), allocation: &allocation{
			members: []model.MemberRun{{AllocID: "a"}, {AllocID: "b"}}, held: holding{cpus: 4, gpus: 2},
		}}
		if err := st.fit(); err != nil {
			t.Fatalf("%s: %v", line, err)
		}
		got, nodes := "", st.place(claimed)
		for i, node := range nodes {
			got += fmt.Sprintf("%s: %d CPUs, GPUs %v, ranks %v;", node.AllocID, node.claim.CPUs, node.claim.Devices, ranksOf(nodes, false)[i])
		}
		equal(t, line, got, want)
	}
	uneven := []stepNode{{tasks: 3}, {tasks: 2}}
	equal(t, "block and cyclic", fmt.Sprint(ranksOf(uneven, false), ranksOf(uneven, true)), "[[0 1 2] [3 4]] [[0 2 4] [1 3]]")
}

func TestOptionsReachTheJob(t *testing.T) {
	s := &submission{given: flags(t, "--nice --tmp=2G --mail-type=END,FAIL --mail-user=ada -q high -t 5 --wckey=k --comment=c -i in --signal=B:USR2@30")}
	s.request.Script = &submit.Script{Text: "#!/bin/sh\n"}
	s.shape = shape{layout: layout{1, 1}, cpus: 1, memoryMB: 1}
	if err := cmp.Or(s.readRequest(), s.readMail(), s.readWarning()); err != nil {
		t.Fatal(err)
	}
	s.request.PriorityClass = priorityClassOf(t.Context(), nil, s.given["qos"])
	_, err := s.job()
	refused(t, err, "--qos")
	equal(t, "class", s.request.PriorityClass, "high")
	s.request.PriorityClass = ""
	job, err := s.job()
	if err != nil {
		t.Fatal(err)
	}
	group := job.TaskGroups[0]
	equal(t, "job", fmt.Sprint(job.Priority, *group.EphemeralDisk.SizeMB, *group.MaxRunDuration, job.Notify[0].On, job.Notify[0].To, group.Tasks[0].Warning.Before),
		"47 2048 5m0s [end failure]ada30s")
	equal(t, "meta", job.Meta[metaWCKey]+job.Meta[metaComment]+job.Meta[metaStdin], "kcin")

	refused(t, checkValues(flags(t, "--hint=multithread")), "only nomultithread")
	refused(t, checkValues(flags(t, "-m plane=2")), "--distribution")
	refused(t, refuseOtherDirectives("#!/bin/sh\n#PBS -l nodes=2\n", nil), "--ignore-pbs")
	t.Setenv("SBATCH_GRES_FLAGS", "enforce-binding")
	refused(t, refuseVariables("SBATCH_", unsupportedVariables), "SBATCH_GRES_FLAGS")
}

func TestMembersThatSucceededBeforeARerunShowAsCompleted(t *testing.T) {
	job := &model.JobProgress{Number: 7, Indexes: "0-2", Parallelism: 3, LeftOut: map[string]model.MembersLeftOut{"main": {Succeeded: "0,2"}}}
	var got string
	for _, r := range rowsOfJob(job) {
		got += fmt.Sprint(r.id(), " ", r.state, ";")
	}
	equal(t, "rows", got, "7_[0,2] COMPLETED;7_1 PENDING;")
}

func TestTimeFormats(t *testing.T) {
	now := time.Date(2030, 3, 4, 5, 6, 7, 0, time.UTC)
	for format, want := range map[string]string{"standard": "2030-03-04T05:06:07", "%s": "1898831167", "%F %R": "2030-03-04 05:06"} {
		equal(t, format, formatTime(now, format, now), want)
	}
	for days, want := range map[int]string{0: "05:06:07", -1: "Ystday 05:06", 1: "Tomorr 05:06", 3: "Thu 05:06", 30: "3 Apr 05:06", 365: "4 Mar 2031"} {
		equal(t, fmt.Sprint(days, " days on"), formatTime(now.AddDate(0, 0, days), "relative", now), want)
	}
}

func TestExportedValuesMayHaveCommasInQuotes(t *testing.T) {
	const export = `ALL,A="x,y",B='1,2',C=it's`
	env, err := exported(export)
	equal(t, "values", fmt.Sprint(env["A"], env["B"], env["C"], err), `"x,y"'1,2'it's<nil>`)
	equal(t, "names", exportedNames(export), "ALL,A,B,C")
}

// A job that is submitted from another must not be given that one's variables, whichever are added later.
func TestAJobsVariablesAreToldFromTheUsers(t *testing.T) {
	s := &submission{given: flags(t, "-n2 --ntasks-per-node=2 -c1 -O -G2 --mem-per-gpu=1G -m block --open-mode=append --export=NONE")}
	s.request.Script = &submit.Script{}
	s.shape, _ = shapeOf(s.given, 1)
	st := &step{given: s.given, asked: s.shape, exported: s.variables(), allocation: &allocation{held: holding{gpus: 2}}}
	names := slices.Collect(maps.Keys(st.layTasks([]stepNode{{tasks: 2}})[0].env))
	names = append(names, regexp.MustCompile(`SLURM_\w+`).FindAllString(jobVariables+taskVariables, -1)...)
	for _, name := range names {
		equal(t, name, ofAnotherJob(name, ""), true)
	}
	for _, name := range []string{"SLURM_CONF", "SLURM_TIME_FORMAT", "SLURM_KILL_BAD_EXIT", "SLURM_CPU_BIND", "SLURM_TMPDIR"} {
		equal(t, name, ofAnotherJob(name, ""), false)
	}
}

func TestRowsAreSortedByTheAmountOfMemory(t *testing.T) {
	var rows []row
	for _, megabytes := range []int{2048, 500, 1500} {
		rows = append(rows, row{job: &model.JobProgress{MemoryMB: megabytes}})
	}
	err := sortRows(rows, []string{"m"}, queueFields)
	equal(t, "order", fmt.Sprint(rows[0].job.MemoryMB, rows[1].job.MemoryMB, rows[2].job.MemoryMB, err), "500 1500 2048 <nil>")
}

func TestAStepIsCancelledOnlyByASignal(t *testing.T) {
	for code, want := range map[int]string{3: "FAILED 3:0", 143: "CANCELLED 0:15", 255: "FAILED 255:0"} {
		step := stepRow{Step: model.Step{Outcome: model.RunFailed, ExitCode: code}}
		equal(t, fmt.Sprint(code), fmt.Sprint(step.state(), " ", step.exitCode()), want)
	}
}

func TestTheOldSpellingOfADirective(t *testing.T) {
	given, err := readDirectives("#!/bin/sh\n#SLURM -J old\n#SLURM_NOTES are comments\n", sbatchOptions)
	equal(t, "options", fmt.Sprint(given, err), "map[job-name:old] <nil>")
}

func TestVariablesWithOddNamesStayOutOfTheCommandLine(t *testing.T) {
	env := map[string]string{"api-key": "s3 'cret' ${HOME}\n", `it's a\b$`: "", "#1": "x"}
	_, words := carryOddVariables(env)
	if line := strings.Join(words, " "); strings.Contains(line, "cret") {
		t.Errorf("a value is in the command line %s", line)
	}
	out, err := exec.Command("bash", "-c", execution(env, []string{"env", "-0"})).Output()
	if err != nil {
		t.Fatal(err)
	}
	got := strings.Split(string(out), "\x00")
	for name, value := range env {
		equal(t, name+" is set", slices.Contains(got, name+"="+value), true)
	}
	equal(t, "a carrier is left", strings.Contains(string(out), "caravan_value"), false)
}
