# shellcheck shell=sh
# The part of a resident shell that starts one runner after another. It has the
# client's words on descriptor 0, the relays on 1 and 5, and the supervisor on 7.
# shellcheck disable=SC2034,SC2154 # Variables cross between the joined files.

run_commands() {
	count=0 word=again
	exec 4>&1 3>&5
	find_lanes
	# Once a command has become a task, $$ is gone.
	while kill -0 $$ && next_lanes && mark_both "$nonce" "ready $count"; do
		[ "$count" = 0 ] || { unset _sm_skip && read -r word; }
		[ "$word" = again ] || break
		count=$((count + 1))
		if [ -n "$lanes" ]; then
			run_in_lanes || break
		else
			{ run_in_pipes 3>&1 | cat >&5; } 4>&1 | cat
			echo ready >&7 || break
		fi
	done
	[ "$word" != bye ] || echo bye >&7
}

# Both ways give the runner pipes of its own on descriptors 4 and 3. Started with
# "&", it would ignore SIGINT for good. So it tells its ID, once it has a command,
# and perhaps a word about that command, which goes into the exit mark.
run_in_lanes() {
	start_runner "$shell.$count." "$setsid" >&4 6>&3 3>&- 4>&- 5>&-
	status=$?
	echo >&9
	read -r told <&6
	end_command
}

run_in_pipes() {
	told=$(
		trap - HUP INT PIPE TERM
		exec 9>&1 >&4 6>&3 3>&- 4>&- 5>&-
		start_runner "$shell.$count." "exec $setsid"
	)
	status=$?
	end_command
}

end_command() {
	leader=${told% *}
	# A filter, as in "exec > >(tee log)", prints a moment after the script ends.
	for pause in ${leader:+0.001 0.004 0.015 0.03 0.05 0.1}; do
		kill -0 "-$leader" || root_is_left || break
		nap "$pause"
	done
	# The marks of a runner that had no command could pass for those of the one before.
	[ -n "$leader" ] && mark_both "${nonce%-}" "exit $status${told#"$leader"}"
	marked=$?
	echo "end $status ${lanes_left:+ready}" >&7 && return "$marked"
}

root_is_left() {
	[ "$told" = "$leader sudo" ] && case $(LC_ALL=C kill -0 "-$leader" 2>&1) in *permitted*) ;; *) false ;; esac
}

mark_both() { mark_on 4 "$@" && mark_on 3 "$@"; }

# mark_on opens the pipe afresh if a command has left it full and not blocking.
mark_on() { printf '\036%s%s\n' "$2" "$3" >&"$1" || printf '\036%s%s\n' "$2" "$3" >>"/dev/fd/$1"; }
