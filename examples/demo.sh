#!/bin/sh
# Starts a one-process cluster, runs hello.nomad.hcl on it, shows the job's
# output, and leaves nothing behind. "make demo" builds the binary and runs this.
set -eu

examples=$(dirname "$0")
nomad=${1:-$examples/../bin/nomad}
dir=$(mktemp -d)

# Its own ports and name keep the demo away from any agent that is already running.
port=${DEMO_PORT:-14646}
name=demo-$$
printf 'name = "%s"\nports {\n  http = %d\n  rpc = %d\n  serf = %d\n}\n' \
	"$name" "$port" $((port + 1)) $((port + 2)) >"$dir/agent.hcl"
unset NOMAD_REGION NOMAD_NAMESPACE NOMAD_TOKEN NOMAD_CACERT NOMAD_CAPATH NOMAD_CLIENT_CERT NOMAD_CLIENT_KEY
export NOMAD_ADDR="http://127.0.0.1:$port"

show() {
	printf '\n$ nomad %s\n' "$*"
	"$nomad" "$@"
}

echo '$ nomad agent -dev &'
"$nomad" agent -dev -config "$dir/agent.hcl" >"$dir/agent.log" 2>&1 &
agent=$!
trap 'kill $agent 2>/dev/null && wait $agent || true; rm -rf "$dir"' EXIT
trap 'exit 130' INT TERM

tries=300
until [ "$("$nomad" node status -self -t '{{.Name}} {{.Status}}' 2>/dev/null)" = "$name ready" ]; do
	tries=$((tries - 1))
	if [ $tries = 0 ] || ! kill -0 $agent 2>/dev/null; then
		cat "$dir/agent.log" >&2
		echo "The agent did not start. If port $port is taken, set DEMO_PORT to another." >&2
		exit 1
	fi
	sleep 0.1
done

show node status
show job run -wait "$examples/hello.nomad.hcl"
show job status hello
show alloc logs -job hello
