# shellcheck shell=sh
# What every script on the host shares. The scripts in this directory are
# joined and sent over the channel; nothing is installed. They keep to POSIX sh.
# Whole-line comments and indentation are removed on the way.
# shellcheck disable=SC2034,SC2154 # Variables cross between the joined files.

nl='
'

# mark writes a message for the client into a stream, in one atomic write.
mark() { printf '\036%s%s\n' "$nonce" "$1"; }

nap() { sleep "$1" 2>/dev/null || sleep 1; }

# birth sets born to a word that tells process $1 from a later one with the
# same ID, or to "-" if it is gone.
birth() {
	born=-
	if [ -r /proc/self/stat ]; then
		read -r stat <"/proc/$1/stat" || return 0
		# shellcheck disable=SC2086 # Split into fields.
		set -- ${stat##*) }
		[ "$1" = Z ] || born=${20}
	else
		born=$(LC_ALL=C ps -o lstart= -p "$1" | tr -d ' ')
		born=${born:--}
	fi
} 2>/dev/null

# each_store calls a function with store set to each place where tasks may be
# kept, until it succeeds.
each_store() {
	for store in "$HOME/.local/state/sshmcp/tasks" "/var/tmp/sshmcp-$USER" "/tmp/sshmcp-$USER" "/dev/shm/sshmcp-$USER"; do
		"$@" && return
	done
	return 1
}

# own_store refuses a store that another account planted in a shared directory.
# shellcheck disable=SC3067 # dash, BusyBox and the BSD shells all have -O.
own_store() { [ -d "$store" ] && [ -O "$store" ] && [ ! -L "$store" ]; }

in_store() { [ -d "$store/$1" ] && own_store; }
