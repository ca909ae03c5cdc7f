# shellcheck shell=sh
# Stops one command's processes, and no others.
# shellcheck disable=SC2034,SC2154 # Variables cross between the joined files.

# processes prints "pid parent session birth name" for each live process.
processes() {
	if [ -r /proc/self/stat ]; then
		grep '' /dev/null /proc/[0-9]*/stat | awk '{
			split($0, path, "/"); name = $0
			sub(/^[^(]*[(]/, "", name); sub(/[)][^)]*$/, "", name); sub(/^.*[)] /, "")
			if (NF > 20 && $1 != "Z") print path[3], $2, $4, $20, name
		}'
	else
		LC_ALL=C ps -A -o pid= -o ppid= -o pgid= -o state= -o lstart= -o comm= |
			awk '$4 !~ /^Z/ { print $1, $2, $3, $5 $6 $7 $8 $9, $10 }'
	fi
} 2>/dev/null

# members prints "pid birth name" for the command's processes: those that carry
# its tag or were identified before, their descendants, and the sessions that
# one of them leads. A session that one merely belongs to may be the server's.
members() {
	processes | awk -v tagged=" $(tagged SSHMCP_JOB "$tag" | tr '\n' ' ') " -v known=" $root $known " '
		{ parent[$1] = $2; session[$1] = $3; line[$1] = $1 " " $4 " " $5 }
		index(tagged, " " $1 " ") || index(known, " " $1 ":" $4 " ") { ours[$1] = 1 }
		END {
			do {
				grew = 0
				for (pid in parent)
					if (!(pid in ours) && (parent[pid] in ours || session[pid] in ours)) ours[pid] = grew = 1
			} while (grew)
			for (pid in ours) print line[pid]
		}'
}

# kill_as_root is for a process that the command itself started through sudo. It
# asks for no password, and gives up at sudo's first refusal.
kill_as_root() {
	[ -z "$refused" ] && { [ -e "/proc/$2" ] || ps -p "$2"; } || return 0
	sudo -n sh -c "kill -$1 $2; true" || refused=1
} >/dev/null

# sweep sends each signal in turn to the command's processes, and fails if there are none.
sweep() {
	left=$(members)
	[ -n "$left" ] || return
	known=$(echo "$left" | awk '{ printf "%s:%s ", $1, $2 }')
	for signal; do
		for member in $known; do
			kill "-$signal" "${member%%:*}" || kill_as_root "$signal" "${member%%:*}"
		done
	done 2>/dev/null
	return 0
}

# claim notes in task $1 that it is being cancelled, and fails if it has ended.
claim() {
	each_store in_store "$1" || return 0
	[ -e "$store/$1/running" ] || {
		mark over
		return 1
	}
	umask 077
	true >"$store/$1/cancelled" || :
} 2>/dev/null

# cancel stops the command with tag $1, whose first process is $2 (pid:birth),
# and names any survivor.
cancel() {
	tag=$1 root=$2 known='' refused=''
	# All stand still first, or a script would go on to its next line when its child dies.
	sweep STOP TERM CONT || return 0
	mark signalled
	for pause in 0.01 0.04 0.15 0.3 0.5 0.5 0.5; do
		nap "$pause"
		sweep || return 0
	done
	for pause in 0.01 0.04 0.15 0.3 0.5; do
		sweep STOP KILL CONT || return 0
		nap "$pause"
	done
	members | while read -r pid _ name; do mark "survivor $pid ($name)"; done
}
