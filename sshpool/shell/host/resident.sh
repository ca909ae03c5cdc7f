# shellcheck shell=sh
# The resident shell. It logs in once, then runs each command in a fresh
# process with pipes of its own:
#
#   channel -> gate -> runner -> cat, cat -> relay, relay -> channel
#                \--------\----> supervisor ---^
#
# The end of its input, whatever the cause, means that it takes nothing more:
# a running command becomes a task, and a note says what it ran last.
# shellcheck disable=SC2034,SC2154 # Variables cross between the joined files.

resident() {
	exec 3<&0
	# Nothing is written to this pipe, so its time stays that of the login.
	: | {
		exec 8<&0 <&3 3<&-
		watch_startup_files
		login
		[ -z "$1" ] || { each_store survey running; }
		# What carries a command's output must outlive the command and the link.
		trap '' HUP INT PIPE TERM
		exec 4>&2 2>/dev/null
		{ serve 5>&1 >&6 | relay err >&4; } 6>&1 | relay out
	}
}

# watch_startup_files makes a test that holds while none of them has changed.
watch_startup_files() {
	_sm_watched='-n true'
	[ -e /dev/fd/8 ] || return 0
	# shellcheck disable=SC2088 # The runner expands the tilde.
	for file in '~/.profile' '~/.bash_profile' '~/.bash_login' '~/.bashrc' '~/.bashrc.d' '~/.zshenv' '~/.zprofile' '~/.zshrc' \
		'~/.cshrc' '~/.tcshrc' '~/.login' '~/.config/fish/config.fish' '~/.config/fish/conf.d' '~/.config/fish/fish_variables' \
		/etc/profile /etc/profile.d /etc/bash.bashrc /etc/bashrc /etc/environment; do
		if ! eval "[ -e $file ]"; then
			_sm_watched="$_sm_watched -a ! -e $file"
		elif ! eval "[ $file -nt /dev/fd/8 ]"; then # One dated in the future would always seem changed.
			_sm_watched="$_sm_watched -a /dev/fd/8 -nt $file"
		fi
	done
}

# serve has the two streams on descriptors 1 and 5.
serve() {
	exec 6>&1
	{
		{
			SSHMCP_LINK=$shell cat
			echo closed >&7
		} | run_commands >&6
	} 7>&1 | supervise
}

run_commands() {
	count=0 word=again
	while echo ready >&7 && { [ "$count" = 0 ] || read -r word; } && [ "$word" = again ]; do
		count=$((count + 1))
		{ run_command 3>&1 >&4 | cat >&5; } 4>&1 | cat
	done
	[ "$word" != bye ] || echo bye >&7
	echo end >&7
}

# run_command has its own two pipes on descriptors 1 and 3.
run_command() {
	exec 4>&1
	# Started with "&", the runner would ignore SIGINT for good. So it tells its
	# ID, once it has a command.
	leader=$(
		trap - HUP INT PIPE TERM
		exec 9>&1 >&4 6>&3 3>&- 4>&- 5>&-
		become_runner "$shell.$count." "$setsid"
	)
	status=$?
	# A filter, as in "exec > >(tee log)", prints a moment after the script ends.
	for pause in ${leader:+$filter_pauses}; do
		kill -0 "-$leader" || break
		nap "$pause"
	done
	echo "end $status" >&7
	# The marks of a runner that had no command could pass for those of the one before.
	[ -n "$leader" ] || return
	nonce=$command_nonce
	mark "exit $status"
	mark "exit $status" >&3
}

supervise() {
	stage=ready closed='' task='' tried='' job=- status='' count=0
	while read -r event first rest; do
		case $event in
		ready)
			stage=ready
			mark "ready $count" && mark "ready $count" >&5
			;;
		runner) pid=$first && birth "$pid" ;;
		start)
			stage=running job=$first facts=$rest status='' tried='' count=$((count + 1))
			mark "started $pid $born"
			;;
		keep)
			make_task
			kill -USR1 "$pid"
			;;
		closed) closed=1 ;;
		bye)
			mark bye
			return
			;;
		end)
			if [ "$stage" = ready ]; then
				each_store leave_note
				mark bye
				return
			fi
			stage=ended status=$first
			if [ -n "$task" ]; then
				(cd "$task" && wc -c out.b* err.b* >sizes)
				mv "$task/running" "$task/exit.$status"
				return
			fi
			;;
		esac
		case $closed$stage in
		1running) make_task ;;
		1ended)
			each_store leave_note
			# Output drains meanwhile. Children may hold the pipes for ever, and
			# sshd counts the channel as used until its own child, $$, is gone.
			sleep 1
			kill -KILL $$
			return
			;;
		esac
	done
}

# leave_note records the last command that started. Its facts are in a name,
# which needs no space on a full disk.
leave_note() { make_store && true >"$store/$shell.last.$job.$status"; }
