# shellcheck shell=bash
# The runner: a fresh shell process that runs one command. It is bash where the
# host has it and POSIX sh elsewhere, so bash's own forms stand behind a test.
# Its names begin with _sm_, as it shares them with the command.
# It starts ahead of time with standard error on descriptor 6, events for the
# supervisor on 7, a pipe as old as the login on 8, and one for its ID on 9.
# shellcheck disable=SC2034,SC2154 # Requests set and read variables here.

_sm_nl='
'
_sm_home=${1:-$HOME}
set --
[ -z "${_sm_watched-}" ] || echo "runner $$" >&7
eval "$_sm_exports"
_sm_socket=${SSH_AUTH_SOCK-}
export PAGER=cat GIT_PAGER=cat MANPAGER=cat SYSTEMD_PAGER=cat AWS_PAGER='' DEBIAN_FRONTEND=noninteractive PYTHONUNBUFFERED=1

# _sm_receive reads a request. The command and its input travel as data, after a
# line that counts the bytes and the lines of each part.
_sm_receive() {
	read -r _sm_size || exit
	case $_sm_size in
	bye) echo bye >&7 && exit ;;
	'' | *[!0-9\ ]*) exit ;;
	esac
	eval "set -- $_sm_size"
	_sm_state='' _sm_script='' _sm_input=''
	for _sm_name in _sm_request _sm_state _sm_script _sm_input; do
		[ "$1" = 0 ] || _sm_read "$1" "$2" || exit
		shift 2
	done
	[ -z "${_sm_watched-}" ] || { echo $$ >&9 && exec 9>&-; }
}

# Without bash's -N, a shell reads a pipe one byte at a time. On a terminal, -N
# would miss what an earlier read has buffered.
case ${_sm_modes:+terminal}${BASH_VERSION-} in
4.[1-9]* | [5-9]*) _sm_read() { LC_ALL=C read -r -N "$1" "${_sm_name?}"; } ;;
*) _sm_read() {
	_sm_whole='' _sm_part='' _sm_size=$2
	while [ $((_sm_size -= 1)) -ge 0 ]; do
		LC_ALL=C IFS='' read -r _sm_line || return
		_sm_part=$_sm_part$_sm_line$_sm_nl
		# Appending copies, so lines are gathered in batches.
		[ $((_sm_size % 200)) != 0 ] || _sm_whole=$_sm_whole$_sm_part _sm_part=
	done
	eval "$_sm_name=\$_sm_whole"
	unset _sm_whole _sm_part _sm_line
} ;;
esac

# _sm_fresh gives up if a start-up file changed since the login.
_sm_fresh() {
	eval "[ $_sm_watched ]" && return
	echo bye >&7
	exit
}

_sm_mark() { printf '\036%s%s\n' "$_sm_nonce" "$1"; }

_sm_refuse() {
	_sm_mark "refused $1"
	exit 1
}

# _sm_keep waits until the supervisor has made this command a task.
_sm_keep() {
	trap '_sm_kept=1' USR1
	echo keep >&7
	until [ "${_sm_kept-}" ]; do
		sleep 0.005
		echo waiting >&7
	done
	trap - USR1
}

# _sm_clear takes our descriptors and names out of the command's way.
_sm_clear() {
	exec 2>&6 6>&- 7>&- 8<&-
	unset _sm_pauses _sm_runner _sm_exports _sm_functions _sm_watched _sm_modes _sm_request _sm_size _sm_name _sm_kept _sm_home _sm_state
	unset -f _sm_receive _sm_read _sm_fresh _sm_refuse _sm_keep _sm_clear _sm_find_sudo _sm_as_root
}

# _sm_find_sudo never consults PATH, which an earlier command may have changed.
_sm_find_sudo() {
	for _sm_sudo in /usr/bin/sudo /bin/sudo /usr/local/bin/sudo /run/wrappers/bin/sudo /usr/pkg/bin/sudo; do
		[ -x "$_sm_sudo" ] && return
	done
	return 1
}

# _sm_as_root runs $1 in a root shell, whose input is the password's line in _sm_input,
# if there is one, and then _sm_script. That shell skips a password that sudo did not read.
_sm_as_root() {
	_sm_find_sudo || _sm_refuse no-sudo
	set -- /usr/bin/env "SSHMCP_JOB=$SSHMCP_JOB" "${BASH:-/bin/sh}" ${BASH:+--norc} -c "$1" "$0" "$HOME"
	exec 2>&6 6>&- 7>&- 8<&-
	if [ -z "$_sm_input" ]; then
		set -- -n -- "$@"
	else
		# Were the password wrong, sudo would take the next lines as further tries.
		printf %s "$_sm_input" | "$_sm_sudo" -S -p '' -- /usr/bin/env true || _sm_refuse sudo
		set -- -S -p '' -- "$@"
	fi
	if [ -z "${BASH_VERSION-}" ] || [ -n "${_sm_modes-}" ]; then
		printf %s "$_sm_input$_sm_script" | "$_sm_sudo" "$@"
		exit
	fi
	# run_command cannot see root's output filters, so they get a group and a wait here.
	set -m
	(printf %s "$_sm_input$_sm_script" | "$_sm_sudo" "$@") &
	set +m
	wait "$!" 2>/dev/null
	_sm_status=$?
	for _sm_pause in $_sm_pauses; do
		case $(LC_ALL=C kill -0 -- "-$!" 2>&1) in *"No such"*) break ;; esac
		sleep "$_sm_pause"
	done
	exit "$_sm_status"
}
