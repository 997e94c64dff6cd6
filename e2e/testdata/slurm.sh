#!/usr/bin/env bash
# Stories of Slurm's commands, for .ci/with-cluster. Name some to run only those.
# shellcheck disable=SC2016 # the variables in single quotes are for the jobs
set -uo pipefail

is() { [[ $1 == "$2" ]] || { echo "line ${BASH_LINENO[0]}: got '$1', want '$2'" && exit 1; }; }
refused() {
  local said
  ! said=$("${@:2}" 2>&1) && [[ $said == *"$1"* ]] || { echo "line ${BASH_LINENO[0]}: got '$said', want a refusal with '$1'" && exit 1; }
}
await() {
  local end=$((SECONDS + 60))
  until eval "$1"; do
    ((SECONDS < end)) || { echo "line ${BASH_LINENO[0]}: waited in vain for $1" && squeue && exit 1; }
    sleep 0.1
  done
}
state() { sacct -nPX -j "$1" -o State | paste -sd' '; }
becomes() { await "[[ \$(state $1) == '$2' ]]"; }
wrap() { sbatch --parsable "${@:2}" --wrap "$1"; }

story_numbers() {
  local job next
  job=$(wrap 'echo $SLURM_JOB_ID' -a 4,7 -W)
  next=$(wrap true -W)
  is "$(cat "slurm-${job}_4.out" "slurm-${job}_7.out" | paste -sd' ') $next" "$((job + 1)) $((job + 2)) $((job + 3))"
  is "$(nomad job inspect -t '{{.Number}}' "$next")" "$next"
  await 'nomad system gc >/dev/null; ! nomad job inspect $next &>/dev/null'
  becomes "$job" 'COMPLETED COMPLETED'
  is "$(wrap true -W -d "afterok:$next")" "$((next + 1))"
}

story_waiting() {
  local timed first second
  timed=$(wrap true --begin=now+1hour)
  is "$(squeue -ho %r -j "$timed")" BeginTime
  scontrol hold "$timed"
  scontrol update JobId="$timed" StartTime=now+2
  is "$(squeue -ho %r -j "$timed")" JobHeldUser
  scontrol release "$timed"
  becomes "$timed" COMPLETED
  first=$(wrap 'sleep 300' -J one)
  second=$(wrap true -J one -d singleton)
  is "$(squeue -ho %r -j "$second")" Dependency
  becomes "$first" RUNNING
  refused 'has started' scontrol hold "$first"
  scancel "$first"
  becomes "$second" COMPLETED
  becomes "$(wrap true -d "afterok:$first")" CANCELLED
}

story_nodes() {
  local whole next
  is "$(srun -C 'fake&(rack2|rack3)' printenv SLURMD_NODENAME) $(srun -x n2 printenv SLURMD_NODENAME)" 'n2 n1'
  is "$(srun -n6 printenv SLURM_TASKS_PER_NODE | uniq)" '3(x2)'
  await '[[ -z $(squeue -h) ]]'
  whole=$(wrap 'echo $SLURM_CPUS_ON_NODE $SLURM_GPUS_ON_NODE; sleep 300' --exclusive -w n1)
  await "[[ -s slurm-$whole.out ]]"
  next=$(wrap true -w n1 --mem=10)
  is "$(nomad job inspect -t '{{.Exclusive}}' "$whole")" true
  is "$(cat "slurm-$whole.out") $(sinfo -hn n1 -o %T) $(squeue -ho %r -j "$next")" '4 4 allocated Resources'
  scancel "$whole"
  becomes "$next" COMPLETED
}

story_steps() {
  printf '%s\r\n' '#!/bin/bash' '#SBATCH -N2 --ntasks-per-node=2 --gpus-per-task=1 -o out' 'export MASTER_ADDR=here' \
    'srun bash -c "greet \$SLURM_STEP_ID \$MASTER_ADDR" | uniq' 'srun printenv FAKE_VISIBLE_DEVICES | sort -u | grep -vc ,' \
    'srun -N1 -n1 printenv SLURM_STEP_ID' 'srun -n9 true || srun -K bash -c "((SLURM_PROCID)) && sleep 300; exit 6"' >job.sh
  greet() { echo "hello $*"; }
  export -f greet
  sbatch -QW job.sh
  is "$? $(head -n3 out | paste -sd' ')" '143 hello 0 here 4 2'
  is "$(python3 -c 'import pty; pty.spawn(["srun", "--pty", "tty"])' < <(sleep 20) | grep -c /dev/pts)" 1
}

story_steps_are_listed_and_cancelled() {
  local job
  job=$(wrap 'srun -J first true; srun -n1 false; srun sleep 300; echo "after $?"; sleep 300' -N2 -n4 -o out)
  await '[[ $(squeue -s -h) == *$job.2* ]]'
  is "$(squeue -s -ho '%i %j %A' | paste -sd,)" "$job.2 sleep 4,$job.batch batch 1"
  is "$(scontrol show step "$job.2" | grep -o 'Nodes=.*Name=sleep')" 'Nodes=2 CPUs=4 Tasks=4 Name=sleep'
  refused 'Invalid job id' scancel "$job.9"
  scancel "$job.2"
  await 'grep -q "after 137" out'
  is "$(sacct -nP -j "$job" -o JobID,JobName,State,ExitCode | paste -sd' ')" \
    "$job|wrap|RUNNING|0:0 $job.batch|batch|RUNNING|0:0 $job.0|first|COMPLETED|0:0 $job.1|false|FAILED|1:0 $job.2|sleep|CANCELLED|0:9"
  is "$(sacct -nP -j "$job.1" -o JobID,NTasks,User) $(sacct -nPX -j "$job" -o DerivedExitCode)" "$job.1|1| 1:0"

  is "$(nomad job step run "$job" printenv NOMAD_GROUP_NAME | sort | paste -sd,)" 'main[0]: main,others[0]: others'
  nomad job step run "$job" sleep 300 2>stopped &
  await 'nomad job step stop $job 4 &>/dev/null'
  await 'grep -q "was stopped" stopped'
  srun --jobid "$job" sleep 300 &
  await '[[ $(squeue -s -h) == *$job.5* ]]'
  refused 'nodes are busy' srun --jobid "$job" -I true
  is "$(NOMAD_VAR_a=secret srun --jobid "$job" --overlap -n1 sh -c 'echo "in ${NOMAD_VAR_a-}"')" 'in '
  kill -KILL $!
  await '[[ $(nomad job step list -t "{{(index . 5).Outcome}}" $job) == lost ]]'
  scancel "$job"
  becomes "$job" CANCELLED
  is "$(grep -c "JOB $job ON n. CANCELLED AT" out) $(sacct -nP -j "$job,$job.batch" -X -o ExitCode | xargs)" '1 0:0 0:15'
}

story_steps_share_a_job() {
  local work='mkdir at.$FAKE_VISIBLE_DEVICES || exit; until [ -e go ]; do sleep 0.1; done; rmdir at.$FAKE_VISIBLE_DEVICES; echo done' job
  job=$(wrap "for i in 1 2 3; do srun --exact -n1 --gpus=1 --mem=10 sh -c '$work' & done; wait" -n3 --gpus=2 -o out)
  await '[[ $(find . -name "at.*" | wc -l) == 2 ]] && grep -q "temporarily disabled" out'
  touch go
  becomes "$job" COMPLETED
  is "$(grep -c '^done' out)" 3
  work='touch on.$SLURMD_NODENAME; until [ -e on.n1 -a -e on.n2 ]; do sleep 0.1; done'
  becomes "$(wrap "srun -N1 -n1 sh -c '$work' & srun -N1 -n1 sh -c '$work'; wait" -N2)" COMPLETED
  is "$(srun -N2 -n4 -m cyclic -l printenv SLURM_NODEID | sort | paste -sd,)" '0: 0,1: 1,2: 0,3: 1'
  refused 'First task exited 1s ago' srun -n2 -W1 bash -c '((SLURM_PROCID == 0)) || sleep 300'
  refused 'DUE TO TIME LIMIT' salloc srun -t 0:01 sleep 300
  refused 'Segmentation fault' srun sh -c 'kill -SEGV $$'
}

story_what_a_script_is_given() {
  export KEPT=no
  (umask 027 && sbatch -QW -o out --export=NONE --wrap 'umask; export KEPT=no; srun sh -c "umask; echo \${KEPT-dropped}"')
  is "$(paste -sd' ' out) $(stat -c %a out)" '0027 0027 dropped 640'
  echo line >in
  sbatch -QW -o out --open-mode=append -i in --gpus=2 --wrap 'cat; echo $ENVIRONMENT $SLURM_JOB_QOS $SLURM_JOB_GID $SLURM_JOB_GPUS $((SLURM_TASK_PID - $$))'
  is "$(tail -n3 out | paste -sd' ')" 'dropped line BATCH normal 0 0,1 0'
  is "$(WORD=été€ sbatch -QW -o out --export=ALL,LANG=C.UTF-8 --wrap 'echo input | srun sh -c "echo \$WORD; cat"'; xargs <out)" 'été€ input'
  echo n2 >hosts
  is "$(srun -F hosts -D /usr sh -c 'echo $SLURMD_NODENAME $PWD $SLURM_LAUNCH_NODE_IPADDR')" 'n2 /usr 127.0.0.1'
  local job
  job=$(wrap 'echo ran >>runs; sleep 300' --no-requeue)
  await '[[ -s runs ]]'
  refused no-requeue scontrol requeue "$job"
  nomad alloc stop -detach "$(nomad job allocs -t '{{(index . 0).ID}}' "$job")" >/dev/null
  becomes "$job" FAILED
  is "$(cat runs)" ran
}

story_scripts_and_steps_are_under_the_jobs_limits() {
  sbatch -QW -o out --wrap 'cat /proc/self/cgroup >script; srun cat /proc/self/cgroup >step'
  is "$(cmp script step && grep -E '^0::|memory' step | grep -c with-cluster)" 1
  becomes "$(wrap 'head -c 400M /dev/zero | tail' --mem=100)" OUT_OF_MEMORY
}

story_listings() {
  local job
  job=$(wrap true -H --mem=1G --nice=5 --tmp=1 -x n2 --comment=old -J named)
  scontrol update job="$job" comment=new
  refused 'not running' scontrol requeue "$job"
  is "$(squeue -h --noconvert -n named -p main -A default -o '%m %y %x %k %U %g')" '1024M 5 n2 new 0 root'
  is "$(squeue -h -j 99998,99999)|$(scancel -Q 99999; echo $?)" '|0'
  is "$(sacct -nPX -j "$job" --units=G -o ReqMem,UID) $(scontrol write batch_script "$job" - | tail -n1)" '1G|0 true'
  is "$(scontrol -o show job "$job" | grep -o 'UserId=[^ ]* GroupId=[^ ]*')" 'UserId=root(0) GroupId=root(0)'
  is "$(sinfo -h -t alloc | xargs)" 'main* up infinite 0 n/a'
  is "$(sinfo -hl | xargs)" 'main* up infinite 1-infinite no NO all 2 idle n[1-2]'
  is "$(sinfo -hr -o %D) $(sinfo -hd -N) $(scontrol show hostlistsorted n10,n2,n1)" '2  n[1-2,10]'
  is "$(scontrol ping | grep -o 'is UP') $(scontrol show config | grep -c SLURM_VERSION)" 'is UP 1'
  scancel -n named
  is "$(sacct -nPX -j "$job" -o State,Start)" 'CANCELLED|None'
}

story_signals() {
  local job
  job=$(wrap "srun bash -c 'trap \"echo warned; exit\" USR1; while :; do sleep 0.1; done 2>/dev/null'; echo on" -t 1 --signal=USR1@52 -W)
  is "$(paste -sd' ' "slurm-$job.out")" 'warned on'
  job=$(wrap "trap 'echo warned; exit' TERM; while :; do sleep 0.1; done" -t 1 --signal=B:TERM@57 -W)
  is "$(cat "slurm-$job.out")" warned
  becomes "$(wrap 'sleep 300' -t 0:02)" TIMEOUT
  job=$(wrap 'sleep 300' -t 0:02 -N2)
  becomes "$job" TIMEOUT
  is "$(nomad operator api "/v1/jobs/progress?numbers=$job" </dev/null | grep -o timed-out | wc -l)" 2
  job=$(wrap "srun bash -c 'trap \"sleep 1; touch saved.\$SLURM_PROCID; exit\" TERM; touch at.\$SLURM_PROCID; while :; do sleep 0.1; done'" -N2)
  await '[[ -e at.0 && -e at.1 ]]'
  scancel "$job"
  becomes "$job" CANCELLED
  is "$(echo saved.*)" 'saved.0 saved.1'
  srun sh -c 'touch up; sleep 300' &
  await '[[ -e up ]]'
  kill -KILL $!
  await '[[ -z $(squeue -h) ]]'
}

# A wrapper that starts the real program must not keep a signal from it.
story_signals_reach_children() {
  local job
  printf '%s\n' '#!/bin/bash' 'trap : USR1 TERM' "sh -c 'touch up; exec sleep 300'" 'echo "child $?" >>ended' >wrapper
  chmod +x wrapper
  job=$(wrap 'srun wrapper')
  await 'rm up 2>/dev/null'
  scancel -s USR1 "$job"
  becomes "$job" COMPLETED
  job=$(sbatch --parsable wrapper)
  await 'rm up 2>/dev/null'
  scancel --full -s USR1 "$job"
  becomes "$job" COMPLETED
  job=$(wrap 'srun wrapper')
  await 'rm up 2>/dev/null'
  scancel "$job"
  await '[[ -z $(squeue -h) ]]'
  is "$(paste -sd, ended)" 'child 138,child 138,child 143'
}

story_output_is_not_written_over() {
  sbatch -QW -a '[1-2]' -o same --wrap 'touch $SLURM_ARRAY_TASK_ID; until [ -e 1 -a -e 2 ]; do sleep 0.1; done; echo $SLURM_ARRAY_TASK_ID'
  is "$(sort same | xargs)" '1 2'
  sbatch -QW -o same -e ./same --wrap 'echo out; echo err >&2; echo more'
  is "$(xargs <same)" 'out err more'
  sbatch -QW -o none --wrap 'echo lost'
  is "$(echo *)" '1 2 same'
  echo a >in.0 && echo b >in.1
  is "$(srun -n2 -l -i in.%t tr -d '\n' | sort | paste -sd,)|$(srun -n2 -l -o 1 echo x)" '0: a,1: b|1: x'
}

story_what_a_step_inherits() {
  SLURM_TMPDIR=/mine sbatch -QW -c2 --gpus=2 -o out --wrap 'srun -n2 printenv SLURM_CPUS_PER_TASK
    srun --gres=none sh -c "echo [\$FAKE_VISIBLE_DEVICES\$SLURM_GPUS_ON_NODE] \$SLURM_TMPDIR"
    ulimit -Ss 4096; srun sh -c "ulimit -s"; srun --propagate=NONE sh -c "ulimit -s" | grep -vc 4096'
  is "$(xargs <out)" '2 2 [] /mine 4096 1'
  (ulimit -Ss 2048 && sbatch -QW --exclusive --mem-per-cpu=100 -o out --wrap 'ulimit -s; echo $SLURM_TASKS_PER_NODE $SLURM_MEM_PER_CPU')
  is "$(xargs <out)" '2048 4 100'
  is "$(SLURM_NTASKS=2 srun echo x | xargs)" 'x x'
}

story_other_spellings() {
  local first second
  mkdir bin && printf '#!/bin/sh\n' >bin/onpath && chmod +x bin/onpath
  first=$(PATH=$PWD/bin:$PATH sbatch --parsable -H -a 0-1 -q normal --signal=b:usr1 onpath)
  second=$(wrap true -N1-2 -n8 -d "AFTEROK:${first}_*")
  is "$(squeue -h -u 0 -j "$second" -o '%D %r %z')" '2 Dependency *:*:*'
  is "$(SLURM_TIME_FORMAT=%s squeue -hj "$second" -o %V | tr -d 0-9)$(sinfo -hn n1 -O GresUsed | xargs)" gpu:0
  is "$(SQUEUE_FORMAT=%j squeue -hlj "$second" | grep -c PENDING)" 1
  refused 'for job 99999' scontrol hold "JobId=$second,99999"
  scontrol update JobId="$second" Dependency="afterany:$first" QOS=normal
  is "$(squeue -hj "$second" -o '%r %E')" "JobHeldUser afterany:$first(unfulfilled)"
  scontrol release "$second"
  scontrol update JobId="$second" Dependency=
  becomes "$second" COMPLETED
  second=$(wrap true -H)
  scontrol update JobId="$second" Dependency="afterok:$first"
  scontrol release "$second"
  is "$(squeue -hj "$second" -o %r)" Dependency
  second=$(wrap 'sleep 300')
  becomes "$second" RUNNING
  refused 'has started' scontrol update JobId="$second" Dependency="afterok:$first"
  SCANCEL_NAME=other scancel -u root
  SCANCEL_INTERACTIVE=true refused SCANCEL_INTERACTIVE scancel -u root
  is "$(scancel -v "${first}_*" 2>&1)" "scancel: Terminating job ${first}_[0-1]"
  becomes "$first" CANCELLED
}

story_a_jobs_identity_opens_only_that_job() {
  local other
  other=$(wrap 'sleep 300')
  becomes "$other" RUNNING
  sbatch -QW -o out --wrap "export NOMAD_TOKEN=\$(cat \$NOMAD_SECRETS_DIR/nomad_token); srun echo own
    for try in 'srun --jobid $other true' 'scancel $other' 'sbatch --wrap true' 'nomad job step run $other true'; do \$try 2>/dev/null || echo refused; done"
  is "$(xargs <out) $(state "$other")" 'own refused refused refused refused RUNNING'
}

story_arrays() {
  local job
  job=$(wrap 'sleep 300' -a 0-5%1)
  await "[[ \$(squeue -ho %i -t R) == ${job}_0 ]]"
  scancel "${job}_[2-3]"
  is "$(squeue -ho '%i %r' -t PD)" "${job}_[1,4-5%1] JobArrayTaskLimit"
  scancel -t PD "$job"
  becomes "$job" 'RUNNING CANCELLED'
  scancel --me
}

story_gangs_run_again() {
  local job
  job=$(wrap 'echo ${SLURM_RESTART_COUNT:-0} >>runs; sleep 300' -N2)
  await '[[ -s runs ]]'
  scontrol requeue "$job"
  await '[[ $(paste -sd" " runs) == "0 1" ]]'
  scancel "$job"
  becomes "$job" CANCELLED
}

story_an_ordinary_account() {
  local theirs as=(setpriv --reuid 1501 --regid 1501 --clear-groups)
  { cat /etc/passwd && echo "ada:x:1501:1501::$PWD:/bin/sh"; } >passwd
  mount --bind passwd /etc/passwd
  chown ada .
  "${as[@]}" sbatch -QW -N2 -o out --wrap 'srun id -un'
  is "$(paste -sd' ' out) $(stat -c %U out)" 'ada ada ada'
  # An account that the cluster does not know stands for one on a compute node: the job's identity is enough for srun.
  sbatch -QW -o out --wrap "setpriv --reuid 2 sh -c 'squeue 2>&1 | grep -c denied'; cp \$NOMAD_SECRETS_DIR/nomad_token . && chmod 755 . &&
    NOMAD_SECRETS_DIR=$PWD setpriv --reuid 2 srun id -un"
  is "$(paste -sd' ' out)" '1 root'
  theirs=$(wrap 'sleep 300')
  becomes "$theirs" RUNNING
  is "$("${as[@]}" squeue -ho %u)|$("${as[@]}" squeue -h --me)" 'root|'
  refused 'belongs to root' "${as[@]}" scancel "$theirs"
  refused 'belongs to root' "${as[@]}" srun --jobid "$theirs" id
  scancel "$theirs"
  # Root's step in her job takes along only the variables that root names, since she can read them.
  theirs=$("${as[@]}" sbatch --parsable --wrap 'sleep 300')
  becomes "$theirs" RUNNING
  local -x KEY=secret NAMED=yes NOMAD_VAR_a=secret
  local show=(sh -c 'echo "${KEY-}|${NAMED-}|${NOMAD_VAR_a-}"')
  is "$(srun --jobid "$theirs" "${show[@]}")" '||'
  is "$(SLURM_JOB_ID=$theirs srun "${show[@]}")" '||'
  is "$(srun --jobid "$theirs" --export NAMED "${show[@]}")" '|yes|'
  is "$(srun --jobid "$theirs" --export ALL "${show[@]}")" 'secret|yes|'
  is "$("${as[@]}" srun --jobid "$theirs" "${show[@]}")" 'secret|yes|'
  # She chose the job's name, so it must not choose a file that root opens.
  refused 'without it' srun --jobid "$theirs" -o %x.out true
  refused 'without it' srun --jobid "$theirs" -i %3x true
  scancel "$theirs"
}

# The relay loses the server's first answer, as a time-out would.
story_a_retry_makes_one_job() {
  python3 - <<'END' &
import socket, threading
def pipe(source, sink):
    while data := source.recv(65536):
        sink.sendall(data)
listener, lose = socket.create_server("relay.sock", family=socket.AF_UNIX), True
while True:
    caller, server = listener.accept()[0], socket.socket(socket.AF_UNIX)
    server.connect("/run/nomad/api.sock")
    threading.Thread(target=pipe, args=(caller, server), daemon=True).start()
    if lose:
        server.recv(1)
        caller.shutdown(socket.SHUT_RDWR)
        lose = False
    else:
        threading.Thread(target=pipe, args=(server, caller), daemon=True).start()
END
  await '[[ -S relay.sock ]]'
  local job
  job=$(NOMAD_ADDR=unix://$PWD/relay.sock wrap true -H -p main)
  kill $!
  is "$(squeue -ho %i)" "${job:-a number}"
}

stop_agent() {
  local pid
  pid=$(<"$CLUSTER_DIR/$1.pid")
  kill "-$2" "$pid"
  await "! kill -0 $pid 2>/dev/null"
}
start_agent() {
  env -C / nomad agent -config "$CLUSTER_DIR/$1.hcl" </dev/null >>"$CLUSTER_DIR/$1.log" 2>&1 3>&- &
  echo $! >"$CLUSTER_DIR/$1.pid"
  disown
}
lines_of() { sed -n "s/^$2: //p" "$1"; }

# Two steps on both nodes print numbered lines while each agent restarts: one in a batch job, and a lone srun.
story_restarts() {
  local job lone signal agent round=0 file rank caught_up
  cat >count <<'END'
trap 'echo >>"signalled.$1.$SLURM_PROCID"' USR1
(trap '' USR1; exec cat) <&0 >"typed.$1.$SLURM_PROCID" &
n=0
until [[ -e finish ]]; do echo "$((++n)) $(<round)"; sleep 0.05; done 2>/dev/null
echo $n >"total.$1.$SLURM_PROCID"
exit $((6 + SLURM_PROCID))
END
  echo $round >round
  mkfifo keys
  job=$(wrap 'srun -l bash count batch' -N2 -o batch)
  srun -Q -N2 -l bash count lone <keys >lone 2>errors &
  lone=$!
  exec 3>keys
  caught_up='(($(grep -h " $round$" batch | cut -d: -f1 | sort -u | wc -l) + $(grep " $round$" lone | cut -d: -f1 | sort -u | wc -l) == 4)) 2>/dev/null'
  await "[[ -e batch ]] && $caught_up"
  for signal in TERM KILL; do
    for agent in server n1 n2; do
      stop_agent $agent $signal
      round=$((round + 1))
      echo $round >next && mv next round
      echo $round >&3
      [[ $agent$signal != serverKILL ]] || kill -USR1 $lone
      start_agent $agent
      await "$caught_up"
    done
  done
  await '[[ $(cat signalled.lone.? 2>/dev/null | wc -l) == 2 && $(cat typed.lone.? | wc -l) == 12 ]]'
  is "$(nomad job step list -t '{{(index . 0).Outcome}}' "$job")" running
  exec 3>&-
  touch finish
  wait $lone
  is $? 7
  becomes "$job" FAILED
  for file in batch lone; do
    for rank in 0 1; do
      is "$(lines_of $file $rank | cut -d' ' -f1 | cksum)" "$(seq "$(<total.$file.$rank)" | cksum)"
    done
  done
  is "$(cat typed.lone.? | xargs) $(cat signalled.* | wc -l)" '1 2 3 4 5 6 1 2 3 4 5 6 2'
  is "$(nomad job step list -t '{{(index . 0).Outcome}} {{(index . 0).ExitCode}}' "$job")" 'failed 7'
}

# A step ends with its srun, even on a node whose agent is down when that is killed. The job runs on.
story_killed_srun() {
  local job
  job=$(wrap 'srun sh -c "echo \$\$ >task.\$SLURMD_NODENAME; exec sleep 300" & echo $! >srun; sleep 300' -N2)
  await '[[ -s task.n1 && -s task.n2 && -s srun ]]'
  stop_agent n2 KILL
  kill -KILL "$(<srun)"
  await '! kill -0 $(<task.n1) 2>/dev/null'
  start_agent n2
  await '! kill -0 $(<task.n2) 2>/dev/null'
  await '[[ $(nomad job step list -t "{{(index . 0).Outcome}}" $job) == lost ]]'
  is "$(state "$job")" RUNNING
  await '! grep -qas -e "-slurm-shepher[d]" /proc/[0-9]*/cmdline'
}

story_refusals() {
  refused "'--licenses'" wrap true --licenses=a
  refused 'aftercorr' wrap true -d aftercorr:1
  refused 'no job 99999' wrap true -d afterok:99999
  refused 'not available' wrap true -C absent
  refused 'pmix' srun --mpi=pmix true
  refused 'Invalid job id' squeue -j 99999
  refused 'is empty' scancel -n ''
}

(($#)) || mapfile -t stories < <(compgen -A function story_)
failed=0
for story in "${stories[@]}" "${@/#/story_}"; do
  folder=$(mktemp -d)
  if (cd "$folder" && "$story"); then echo "ok $story"; else echo "FAILED $story" && failed=1; fi
  scancel -u root,ada
  await '[[ -z $(squeue -h) ]]'
  rm -rf "$folder"
done
exit $failed
