# shellcheck shell=sh
# Gives each command pipes of its own without starting two cats for it, which
# would take a third of its time.
#
# Each stream has two pipes, or lanes, and one cat that reads them in turn. It
# leaves a lane only when the last writer has gone, so what is written to the
# other arrives after all that the command and its children ever print. A lane
# that has ended is opened again through /proc.
# shellcheck disable=SC2034,SC2154 # Variables cross between the joined files.

# new_lanes opens two empty pipes on descriptors 6 and 9.
# shellcheck disable=SC2217 # exec keeps them open.
new_lanes() {
	command exec 6<<-END 9<<-END
		.
	END
		.
	END
	[ -p /dev/fd/6 ] && read -r _ <&6 && read -r _ <&9
}

# find_lanes sets lanes to those that a cat reads before it is replaced, if they
# work here. That takes Linux, and a shell whose here-documents are pipes.
find_lanes() {
	lanes='' lanes_left=''
	if [ -d "/proc/$$/fd" ] && new_lanes && echo . >>/proc/self/fd/6 && read -r _ <&6; then
		lanes='6 9 6 9 6 9 6 9'
		lanes="$lanes $lanes $lanes $lanes $lanes $lanes $lanes $lanes"
		# Unlike ignoring them, this is not inherited, so a runner needs no subshell to undo it.
		trap : HUP INT PIPE TERM
	fi
	exec 6<&- 9<&-
}

# next_lanes points descriptors 4 and 3 at unused pipes that lead to 1 and 5.
# The cats have left those, as the client sends a command only once it has had
# a mark through the other pair. Descriptor 9 leads back to 6, for runners' IDs.
next_lanes() {
	if [ -n "$lanes_left" ]; then
		lane=${lanes_left%"${lanes_left#?}"} lanes_left=${lanes_left#??}
		command exec 4>>"/proc/$out_cat/fd/$lane" 3>>"/proc/$err_cat/fd/$lane" && return
	fi
	# They are used up, or a command has changed the mode of one.
	if [ -n "$lanes" ]; then
		exec 4>&- 3>&-
		until wait; do :; done
		echo ready >&7
		new_lanes && exec 4>>/dev/fd/6 || return
		read_lanes &
		out_cat=$!
		new_lanes && exec 3>>/dev/fd/6 || return
		read_lanes >&5 &
		err_cat=$! lanes_left="${lanes#??} "
		new_lanes && exec 9>>/dev/fd/6
	fi
}

read_lanes() {
	trap '' HUP INT PIPE TERM
	exec 3>&- 4>&- 5>&- 7>&-
	# shellcheck disable=SC2086 # One word for each lane.
	cd /proc/self/fd && exec cat $lanes
}
