#!/bin/sh
# Starts a cluster of one server and four clients with fake GPUs, gives two teams
# their queues and some work, and prints the address of the web UI. It runs until
# Enter is pressed, or ends at once if its input is not a terminal, and leaves
# nothing behind. "make demo" builds the binaries and runs this.
set -eu

examples=$(dirname "$0")
nomad=${1:-$examples/../bin/nomad}
dir=$(mktemp -d)
chmod 711 "$dir"
mkdir "$dir/plugins"
cp "$(dirname "$nomad")/nomad-device-fakegpu" "$dir/plugins/"

# Its own ports and names keep the demo away from any agent that is already running.
port=${DEMO_PORT:-14646}
label=demo-$$
unset NOMAD_REGION NOMAD_NAMESPACE NOMAD_TOKEN NOMAD_CACERT NOMAD_CAPATH NOMAD_CLIENT_CERT NOMAD_CLIENT_KEY
export NOMAD_ADDR="http://127.0.0.1:$port"

# An agent in development mode stops its tasks when it is stopped. The server goes last.
clients='' server=''
finish() {
	# shellcheck disable=SC2086 # a list of process IDs
	for pids in "$clients" "$server"; do
		if [ -n "$pids" ]; then
			kill $pids 2>/dev/null || true
			wait $pids || true
		fi
	done
	rm -rf "$dir"
}
trap finish EXIT
trap 'exit 130' INT TERM HUP

# start NAME HTTP_PORT runs an agent whose other settings are on the standard input.
start() {
	{
		printf 'name = "%s"\nports { http = %d }\nui {\n label { text = "Demo" }\n}\n' "$1" "$2"
		cat
	} >"$dir/$1.hcl"
	"$nomad" agent -dev -config "$dir/$1.hcl" >"$dir/$1.log" 2>&1 &
}

# await WHAT COMMAND... waits for a command to succeed, while all agents live.
await() {
	what=$1 tries=300
	shift
	until "$@" >/dev/null 2>&1; do
		tries=$((tries - 1))
		for pid in $server $clients; do
			kill -0 "$pid" 2>/dev/null || tries=0
		done
		if [ $tries = 0 ]; then
			tail -n 20 "$dir"/*.log >&2
			echo "The demo waited in vain for $what. If a port from $port to $((port + 6)) is taken, set DEMO_PORT." >&2
			exit 1
		fi
		sleep 0.2
	done
}

show() {
	printf '\n$ nomad %s\n' "$*"
	"$nomad" "$@"
}

echo 'Starting a server, and four clients with four fake GPUs each...'
start "$label" "$port" <<END
ports {
  rpc  = $((port + 1))
  serf = $((port + 2))
}
client { enabled = false }
END
server=$!
leads() { "$nomad" server members | grep -q "$label"; }
await 'the server' leads

for n in 1 2 3 4; do
	start "gpu-$n" $((port + 2 + n)) <<END
plugin_dir = "$dir/plugins"
plugin "nomad-device-fakegpu" {
  config { id_prefix = "gpu-$n" }
}
server { enabled = false }
client {
  servers           = ["127.0.0.1:$((port + 1))"]
  cpu_total_compute = 4000
  memory_total_mb   = 8192
  meta {
    block = "east"
    rack  = "r$(((n + 1) / 2))"
  }
}
END
	clients="$clients $!"
done
has_gpus() { "$nomad" operator api '/v1/survey/nodes?standing=ready' | grep -q '"Total":16}'; }
await 'the clients' has_gpus

show node status
show job run -wait "$examples/hello.nomad.hcl"
show alloc logs -job hello

for team in research product; do
	"$nomad" namespace apply "$team" >/dev/null
done
show queue apply "$examples/demo/queues.hcl"
runs() { "$nomad" job status -namespace "$1" "$2" | grep -q 'running'; }
"$nomad" job run -detach "$examples/demo/serve.nomad.hcl" >/dev/null
await 'the service' runs product serve
"$nomad" job run -detach -var name=pretrain -var members=5 "$examples/demo/train.nomad.hcl" >/dev/null
await 'the first gang' runs research pretrain
"$nomad" job run -detach -var name=finetune -var members=3 "$examples/demo/train.nomad.hcl" >/dev/null
show queue tree
show job why -namespace research finetune

printf '\nThe web UI is at %s/ui/\n' "$NOMAD_ADDR"
if [ -t 0 ]; then
	printf 'For the CLI: export NOMAD_ADDR=%s\nStop pretrain to see finetune start. Press Enter to end the demo.\n' "$NOMAD_ADDR"
	read -r _ || true
else
	echo 'The input is not a terminal, so the demo ends here.'
fi
