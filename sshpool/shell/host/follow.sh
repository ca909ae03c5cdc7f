# shellcheck shell=sh
# Reads a task's output, and settles what a shell did before its link broke.
# shellcheck disable=SC2034,SC2154 # Variables cross between the joined files.

enter() { each_store in_store "$1" && cd "$store/$1" || return; }

# measure sets at and size for piece $1 of a stream whose b pieces start at $2.
# It fails for an a piece that the file "before" did not count yet.
measure() {
	[ -e "$1" ] && size=$(wc -c <"$1") || return
	size=$((size)) at=$((${1#*.?} - origin))
	case $1 in *.b*) at=$((at + $2)) ;; *) [ "$at" -lt "$2" ] ;; esac
} 2>/dev/null

# fetch writes the bytes from offset $3 to $4 of stream $1, whose b pieces start at $2.
fetch() {
	for piece in "$1".[ab]*; do
		measure "$piece" "$2" || continue
		skip=$(($3 > at ? $3 - at : 0))
		if [ "$skip" -lt "$size" ] && [ "$at" -lt "$4" ]; then
			mark "at $((at + skip))"
			tail -c "+$((skip + 1))" "$piece" | head -c $(($4 - at - skip))
		fi
	done
} 2>/dev/null

# send writes stream $1, whose b pieces start at $2, from offset $3 or from $4
# bytes before its end if that is later. It follows the newest piece, and the
# client asks again when that is full.
send() {
	end_with_child
	for newest in "$1".b*; do :; done
	at=$2 size=0
	measure "$newest" "$2"
	end=$((at + size))
	# What children print after the command's end must not push its own output out.
	[ ! -e sizes ] || while read -r size piece; do
		case $piece in "$1".b*) end=$((${piece#*.b} - origin + $2 + size)) ;; esac
	done <sizes
	from=$(($3 > end - $4 ? $3 : end - $4))
	for piece in "$1".[ab]*; do
		measure "$piece" "$2" || continue
		skip=$((from > at ? from - at : 0))
		if [ "$piece" = "$newest" ]; then
			mark "live $((at + skip)) $((at + size)) $((at + piece_size))"
			tail -c "+$((skip + 1))" -f "$piece" &
			wait
			break
		elif [ "$skip" -lt "$size" ]; then
			mark "at $((at + skip))"
			tail -c "+$((skip + 1))" "$piece" &
			wait
		fi
	done
	# There is no piece to follow until the relay has turned, and none ever if it was killed.
	[ -e "$newest" ] || mark "live 0 0 1"
	while kill -0 $$; do
		sleep 0.3 &
		wait
		[ ! -e "$1.b$origin" ] || break
	done
	mark stopped
	idle
} 2>/dev/null

# follow serves lines of "STREAM BASE FROM BACKLOG" for task $1, each of which
# replaces the one before on that stream; "STREAM" alone pauses it. It reports
# the task when it is over.
follow() {
	enter "$1" || {
		mark missing
		exec cat >/dev/null
	}
	# It must live to stop its jobs, as not every tail notices a closed channel.
	trap : PIPE
	out='' err=''
	await_end &
	waiter=$!
	while read -r stream base from backlog; do
		if [ "$stream" = out ]; then
			stop "$out" && out= && mark taken
			[ -z "$base" ] || { send out "$base" "$from" "$backlog" & out=$!; }
		else
			stop "$err" && err= && mark taken >&2
			[ -z "$base" ] || { send err "$base" "$from" "$backlog" >&2 & err=$!; }
		fi
	done
	stop "$out"
	stop "$err"
	stop "$waiter"
}

# stop ends one of our background jobs. Each idles until then, so that its ID
# cannot pass to another process.
stop() { [ -z "$1" ] || { kill "$1" && wait "$1"; } 2>/dev/null || :; }

# end_with_child has TERM end a background job together with its one child. Until
# it has a child, $! is its parent's, and names another job. A child that has only
# just been forked could miss any signal but KILL.
end_with_child() {
	inherited=$!
	trap '[ "$!" = "$inherited" ] || kill -KILL "$!"; wait; exit' TERM
}

idle() { while kill -0 $$; do sleep 1 & wait; done; }

# await_writers opens pipe $1 for writing too, which keeps the open from blocking.
# shellcheck disable=SC2094
await_writers() { [ -p "$1" ] && { read -r _ 3<>"$1" <"$1" 3>&- & wait; }; }

await_end() {
	end_with_child
	await_writers alive
	while judge . && [ "$state" = running ] && [ -e running ]; do
		sleep 1 &
		wait
	done
	report . || mark missing
	await_writers recording && mark recorded
	idle
}

# fence makes shell $1 take nothing more, as if its channel had closed, and
# reports its note. Failing that, it tells whether command $2 still runs.
fence() {
	try=0
	while [ $((try += 1)) -le 20 ]; do
		for link in $(tagged SSHMCP_LINK "$1" /proc/[0-9]*/environ); do kill -KILL "$link"; done 2>/dev/null
		each_store read_note "$1" && return
		nap 0.1
	done
	[ -n "$(tagged SSHMCP_JOB "$2" /proc/[0-9]*/environ)" ] || mark gone
}

# read_note reports the note of shell $1, and find_note that of command $1.
read_note() { report_note "$store/$1".last.*; }
find_note() { report_note "$store"/*".last.$1".*; }

report_note() {
	own_store || return
	for note; do :; done
	[ -e "$note" ] && mark "note ${note##*.last.}"
}
