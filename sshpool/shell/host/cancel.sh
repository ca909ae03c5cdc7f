# shellcheck shell=sh
# Stops one command's processes, and no others.
# shellcheck disable=SC2034,SC2154 # Variables cross between the joined files.

# processes prints "pid parent session birth name" for each live process. It may
# leave out those in foreign, as a large host's table takes long to read.
processes() {
	if [ -r /proc/self/stat ]; then
		# shellcheck disable=SC2046,SC2086 # Lists of plain words.
		grep '' /dev/null $(printf '%s\n' $foreign /proc/[0-9]* | awk -F/ 'NF == 1 { skip[$1] = 1 } NF > 1 && !($3 in skip) { print $0 "/stat" }') | awk '{
			split($0, path, "/"); name = $0
			sub(/^[^(]*[(]/, "", name); sub(/[)][^)]*$/, "", name); sub(/^.*[)] /, "")
			if (NF > 20 && $1 != "Z") print path[3], $2, $4, $20, name
		}'
	else
		LC_ALL=C ps -A -o pid= -o ppid= -o pgid= -o state= -o lstart= -o comm= |
			awk '$4 !~ /^Z/ { print $1, $2, $3, $5 $6 $7 $8 $9, $10 }'
	fi
} 2>/dev/null

# strays prints the environment files of the processes that have left their
# parent's session or lost that parent. Descent tells whose any other is.
strays() {
	awk '{ parent[$1] = $2; session[$1] = $3 }
		END { for (pid in parent) if (session[parent[pid]] != session[pid]) print "/proc/" pid "/environ" }'
}

# find_members sets known to "pid:birth" for the command's processes: those that carry
# its tag or were identified before, their descendants, and the sessions that one
# of them leads. A session that one merely belongs to may be the server's. The rest
# are foreign, but for those of the last second, which may be between two programs.
# It fails if the command has none.
find_members() {
	table=$(processes)
	# shellcheck disable=SC2046 # A list of plain words.
	carriers=$(tagged SSHMCP_JOB "$tag" $(printf '%s\n' "$table" | strays))
	sorted=$(printf '%s\n' "$table" | awk -v tagged=" $carriers " -v known=" $root $known " '
		{ parent[$1] = $2; session[$1] = $3; birth[$1] = $4; if ($4 + 0 > now) now = $4 + 0 }
		index(tagged, " " $1 " ") || index(known, " " $1 ":" $4 " ") { ours[$1] = 1 }
		END {
			do {
				grew = 0
				for (pid in parent)
					if (!(pid in ours) && (parent[pid] in ours || session[pid] in ours)) ours[pid] = grew = 1
			} while (grew)
			for (pid in ours) printf "%s:%s ", pid, birth[pid]
			printf "/"
			for (pid in parent) if (!(pid in ours) && birth[pid] + 100 < now) printf " %s", pid
		}')
	known=${sorted%%/*} foreign=$foreign${sorted#*/}
	[ -n "$known" ]
}

# kill_as_root is for a process that the command itself started through sudo. It
# asks for no password, and gives up at sudo's first refusal.
kill_as_root() {
	[ -z "$refused" ] && { [ -e "/proc/$2" ] || ps -p "$2"; } || return 0
	sudo -n sh -c "kill -$1 $2; true" || refused=1
} >/dev/null

signal_member() { kill "-$1" "${member%%:*}" || kill_as_root "$1" "${member%%:*}"; } 2>/dev/null

# send sends each signal in turn to the processes that were found.
send() {
	for signal; do
		for member in $known; do signal_member "$signal"; done
	done
}

# term_missed is for the processes that were started between the first look and
# the stop, unlike those with which the command cleans up afterwards.
term_missed() {
	for member in $known; do
		case " $first" in *" $member "*) continue ;; esac
		[ "${member%%:*}" -gt "$stopped" ] || signal_member TERM
	done
	first=$first$known
}

# use_callers_stores is for root, under sudo.
# shellcheck disable=SC2317 # in_store calls the function.
use_callers_stores() {
	USER=$SUDO_USER
	own_store() { [ -n "$(find "$store" -maxdepth 0 -type d -user "$SUDO_UID")" ]; } 2>/dev/null
}

note_cancel() { each_store in_store "$1" && umask 077 && set -C && true >"$store/$1/cancelled"; set +C; } 2>/dev/null

# cancel stops command $1, with tag $2 and first process $3 (pid:birth), unless it is a task that has ended.
cancel() {
	task=$1 tag=$2 root=$3 known='' foreign='' refused=''
	! each_store in_store "$task" || [ -e "$store/$task/running" ] || return 0
	find_members || return 0
	# All stand still first, or a script would go on to its next line when its child dies.
	send STOP
	true &
	first=$known stopped=$!
	note_cancel "$task"
	send TERM CONT
	mark signalled
	end_members
	# It may have become a task meanwhile.
	note_cancel "$task"
}

# end_members gives TERM its time, goes on to KILL, and names any survivor.
end_members() {
	for pause in 0.01 0.04 0.15 0.3 0.5 0.5 0.5; do
		nap "$pause"
		find_members || return 0
		term_missed
	done
	for pause in 0.01 0.04 0.15 0.3 0.5; do
		find_members || return 0
		send STOP KILL CONT
		nap "$pause"
	done
	find_members
	printf '%s\n' "$table" | while read -r pid _ _ born name; do
		case " $known" in *" $pid:$born "*) mark "survivor $pid ($name)" ;; esac
	done
}
