# shellcheck shell=sh
# The resident shell. It logs in once, then runs each command in a fresh
# process with pipes of its own:
#
#   channel -> gate -> loop -> runner -> cat, cat -> relay, relay -> channel
#                \-------\--------\----> supervisor ---^
#
# The end of its input, whatever the cause, means that it takes nothing more:
# a running command becomes a task, and a note says what it ran last.
# shellcheck disable=SC2034,SC2154 # Variables cross between the joined files.

resident() {
	exec 3<&0 4>&2 2>/dev/null
	# Nothing is written to this pipe, so its time stays that of the login.
	: | {
		exec 8<&0 <&3 3<&-
		watch_startup_files
		login 4>&-
		share_login
		[ -z "$1" ] || { each_store survey running; }
		# What carries a command's output must outlive the command and the link.
		trap '' HUP INT PIPE TERM
		{ serve 5>&1 >&6 | relay err >&4; } 6>&1 | relay out
	}
}

# watch_startup_files makes a test that holds while none of them has changed.
# shellcheck disable=SC2088 # The runner expands the tildes.
watch_startup_files() {
	_sm_watched='-n true'
	[ -e /dev/fd/8 ] || return 0
	watch sh '~/.profile' '~/.bash_profile' '~/.bash_login' '~/.bashrc' '~/.bashrc.d'
	watch zsh '~/.zshenv' '~/.zprofile' '~/.zshrc'
	watch csh '~/.cshrc' '~/.tcshrc' '~/.login'
	watch fish '~/.config/fish/config.fish' '~/.config/fish/conf.d' '~/.config/fish/fish_variables'
	watch none /etc/profile /etc/profile.d /etc/bash.bashrc /etc/bashrc /etc/environment
}

# watch adds files to that test. Missing ones count if the login shell's name ends in $1.
watch() {
	kind=$1
	shift
	for file; do
		if ! eval "[ -e $file ]"; then
			case $SHELL in *"$kind") _sm_watched="$_sm_watched -a ! -e $file" ;; esac
		elif ! eval "[ $file -nt /dev/fd/8 ]"; then # One dated in the future would always seem changed.
			_sm_watched="$_sm_watched -a /dev/fd/8 -nt $file"
		fi
	done
}

# serve has the two streams on descriptors 1 and 5.
serve() {
	exec 6>&1 3<&0
	{
		{ gate <&3 3<&- & } | run_commands >&6
		echo over >&7 || announce over >&6
	} 7>&1 | supervise
}

gate() {
	SSHMCP_LINK=$shell cat
	echo closed >&7
}

# announce reaches the client even if what carries one stream was killed.
announce() {
	mark "$1"
	mark "$1" >&5
}

# supervise takes these events:
#
#   ready                         the client may send a command
#   runner PID                    one has started, and there is no /proc
#   start PID BIRTH NAME FACTS    the runner has a command
#   keep, waiting                 it waits to be a task
#   end STATUS [ready]            the runner has ended
#   stale                         it gave up, as a start-up file has changed
#   bye                           the client leaves on purpose
#   closed, over                  the gate, or the loop, has ended
supervise() {
	stage=ready closed='' task='' tried='' job=- status='' count=0
	while read -r event first second third rest; do
		case $event in
		ready)
			[ "$stage" != running ] || ended killed # What waited for the command was.
			stage=ready
			;;
		runner) birth "$first" ;;
		start)
			stage=running pid=$first job=$third facts=$rest status='' tried='' count=$((count + 1))
			[ "$second" = - ] || born=$second
			mark "started $pid $born"
			;;
		keep)
			make_task
			kill -USR1 "$pid"
			;;
		closed) closed=1 ;;
		over) [ -n "$task" ] || announce over ;;
		stale)
			announce "bye $count"
			return
			;;
		bye) exec cat >/dev/null ;;
		end)
			if [ "$stage" != running ]; then
				announce "bye $count"
				break
			fi
			ended "$first"
			stage=${second:-ended}
			;;
		esac
		case $closed$stage in
		1running) make_task ;;
		1ended) break ;;
		esac
	done
	[ -z "$task" ] || return
	each_store leave_note
	# Output drains meanwhile. Children may hold the pipes for ever, and sshd
	# counts the channel as used until its own child, $$, is gone.
	sleep 1
	kill -KILL $$
}

ended() {
	status=$1
	[ -n "$task" ] || return 0
	(cd "$task" && wc -c out.b* err.b* >sizes)
	mv "$task/running" "$task/exit.$status"
	exec cat >/dev/null 9>&-
}

# leave_note records the last command that started. Its facts are in a name,
# which needs no space on a full disk.
leave_note() { make_store && true >"$store/$shell.last.$job.$status"; }
