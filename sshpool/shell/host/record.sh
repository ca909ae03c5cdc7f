# shellcheck shell=sh
# Carries a resident shell's output to the channel and, once its command is a
# task, into the task's directory. docs/tasks.md describes that directory.
# shellcheck disable=SC2034,SC2154 # Variables cross between the joined files.

# relay copies stream $1 with dd, which unlike cat can stop between two reads
# with nothing in hand. So the turn from channel to file loses no byte.
relay() {
	exec 3>&1
	# A new dd holds output up, but a long one takes more nudges to stop.
	run=32
	until each_store in_store "$shell.task"; do
		pass $((run = run < 512 ? 2 * run : run)) || {
			# The channel broke. Hold the rest until it has somewhere to go.
			for try in 1 2 3 4 5 6 7 8 9 0 1 2 3 4 5 6 7 8 9 0; do
				each_store in_store "$shell.task" || nap 0.1
			done
			continue
		}
		[ "${reads##*"$nl"}" != 0+0 ] || return
	done
	umask 077
	cd -P "$store/$shell.task" || exec cat >/dev/null
	[ ! -p recording ] || command exec 8<>recording
	true >"$1.turn"
	# Nudges must not reach the file, so all up to the last goes to the channel.
	while dd bs=1048576 count=1 >"$1.turn" && [ -s "$1.turn" ]; do
		pass 1 <"$1.turn"
		if LC_ALL=C tr -d '\000' <"$1.turn" | LC_ALL=C grep -qF "${nonce}last"; then
			true >"$1.b$origin"
			mark switched >&3
			break
		fi
	done
	exec >/dev/null 3>&-
	rm -f "$1.turn"
	record "$1"
}

# pass copies $1 reads to the channel, or to nowhere once that has failed.
pass() {
	if reads=$(LC_ALL=C SSHMCP_LINK=$shell dd bs=1048576 count="$1" 2>&1 >&3); then
		reads=${reads% records in*}
	else
		exec 3>/dev/null
		return 1
	fi
}

# record writes stream $1 into pieces of exactly piece_size bytes.
record() {
	piece=$origin size=0 late=0
	while :; do
		room=$((piece_size - size))
		block=$((room / 256 + 1))
		if dd bs="$block" count=$((room / block)) >>"$1.b$piece"; then
			# The command must outlive a clean-up that removes its files.
			grown=$(wc -c <"$1.b$piece") || exec cat 8<&-
			[ $((grown)) != "$size" ] || return
			size=$((grown))
		else
			# The disk is full. The command must not wait for it.
			[ ! -e intact ] || mv intact disk-full
			size=$(($(wc -c <"$1.b$piece") + 0))
			[ $(($(dd bs=1048576 count=1 | wc -c))) != 0 ] || return
		fi
		if [ "$size" -ge "$piece_size" ]; then
			# Children that go on printing must not push the command's own output out.
			[ -e running ] || [ $((late += 1)) -lt 2 ] || exec cat 8<&-
			piece=$((piece + piece_size)) size=0
			prune
		fi
	done
}

# prune drops pieces from the middle until both streams can grow by a piece.
prune() {
	while [ "$(wc -c out.[ab]* err.[ab]* | awk 'END { print $1 }')" -gt $((kept_size - 2 * piece_size)) ]; do
		drop_second 1 out.a* || drop_second 1 err.a* || drop_second 6 out.b* || drop_second 6 err.b* || return
	done
}

drop_second() { [ $# -gt $(($1 + 1)) ] && rm "$3"; }

make_store() { (umask 077 && mkdir -p "$store") && own_store; }

# make_directory writes task.json last, as nothing is reported without it.
make_directory() {
	new=$store/$job
	make_store && mkdir "$new" || return
	echo "$(uname -n) $boot $self $self_born $pid $born $shell.$count." >"$new/process" &&
		true >"$new/intact" && true >"$new/running" &&
		# Room for the relays' turn shows that the disk is not about to refuse.
		dd if=/dev/zero bs=65536 count=4 >"$new/room" && rm "$new/room" &&
		printf '%s\n' "$facts" >"$new/task.json" && return
	rm -rf "$new"
	return 1
}

# make_task, run by the supervisor, turns the running command into a task.
make_task() {
	# A background command asks for this, and so does the end of the input.
	[ -z "$tried" ] || { note_start; return; }
	tried=1
	if [ "$facts" = - ]; then
		each_store leave_note
		return
	fi
	umask 077
	find_boot
	# shellcheck disable=SC2016 # The inner shell expands it.
	self=$(exec sh -c 'echo $PPID')
	birth "$self" && self_born=$born
	birth "$pid"
	each_store make_directory || {
		mark tied
		return
	}
	task=$store/$job
	note_start
	# Followers wait for the last writer of each of these pipes to go.
	mkfifo "$task/alive" "$task/recording" && command exec 9<>"$task/alive"
	ln -s "$job" "$store/$shell.task"
	turn out &
	turn err >&5
	wait
	leave_note
	rm "$store/$shell.task"
	kill -KILL $$
}

# A command that waits to be a task has printed nothing yet.
note_start() { [ "$event" != keep ] || [ -z "$task" ] || echo "0 0 whole" >"$task/before"; }

# turn wakes the relay of stream $1 until it has moved to the task's files.
turn() {
	until [ -e "$task/$1.turn" ] || [ -e "$task/$1.b$origin" ]; do
		# The fork is a pause in which the relay can read.
		[ -d "$task" ] && mark nudge && (mark nudge) || return
	done
	[ -e "$task/$1.b$origin" ] || mark last
	try=0
	until [ -e "$task/$1.b$origin" ] && [ ! -e "$task/$1.turn" ]; do
		[ $((try += 1)) -lt 3000 ] || return # The relay was killed.
		nap 0.002
	done
}
