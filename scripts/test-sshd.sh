#!/bin/sh
# A throwaway sshd on loopback, for trying things by hand. SSH_PORT is its port.
set -eu
cd "$(dirname "$0")/.."
port=${SSH_PORT:-2222}
case $port in *[!0-9]* | 0* | ??????*) port=0 ;; esac
if [ "$port" -lt 1 ] || [ "$port" -gt 65535 ]; then
	echo "SSH_PORT must be a number from 1 to 65535" >&2
	exit 2
fi
dir=${XDG_CACHE_HOME:-$HOME/.cache}/sshmcp-sshd/$port

# The command line is checked because the recorded PID may since be another program's.
running() {
	[ -f "$dir/pid" ] && ps -ww -o args= -p "$(cat "$dir/pid")" | grep -qF "$dir/server -port"
}

require_running() {
	running && return
	echo "No test sshd on port $port. Run: $0 start" >&2
	exit 1
}

describe() {
	echo "# Running on port $port. Pass --ssh-config $dir/config, or add to ~/.ssh/config:"
	sed '/^$/,$d' "$dir/config"
}

case ${1-} in
start)
	if ! running; then
		rm -rf "$dir"
		mkdir -p "$dir"
		go build -o "$dir/server" ./integration/testbed/sshd
		nohup "$dir/server" -port "$port" -dir "$dir" >"$dir/errors" 2>&1 </dev/null &
		echo $! >"$dir/pid"
		until [ -s "$dir/config" ]; do
			sleep 0.1
			kill -0 $! 2>/dev/null || { cat "$dir/errors" >&2 && exit 1; }
		done
	fi
	describe
	;;
stop)
	if running; then kill "$(cat "$dir/pid")"; fi
	while running; do sleep 0.1; done
	rm -rf "$dir"
	;;
status) require_running && describe ;;
test) require_running && ssh -F "$dir/config" test-sshd 'echo "Logged in as $(id -un)."' ;;
logs) require_running && cat "$dir/log" ;;
shell) require_running && exec ssh -F "$dir/config" test-sshd ;;
*)
	echo "usage: [SSH_PORT=2222] $0 start|stop|status|test|logs|shell" >&2
	exit 2
	;;
esac
