# shellcheck shell=bash
# The runner: a fresh shell process that runs one command. It is bash where the
# host has it and POSIX sh elsewhere, so bash's own forms stand behind a test.
# It starts ahead of time with standard error on descriptor 6, events for the
# supervisor on 7, and a pipe as old as the login on 8.
# shellcheck disable=SC2034,SC2154 # Requests set and read variables here.

__nl='
'
__home=${1:-$HOME}
set --
eval "$__exports"
__socket=${SSH_AUTH_SOCK-}
export PAGER=cat GIT_PAGER=cat MANPAGER=cat SYSTEMD_PAGER=cat AWS_PAGER='' DEBIAN_FRONTEND=noninteractive PYTHONUNBUFFERED=1

# __receive reads a request. The command and its input travel as data, after a
# line that counts the bytes and the lines of each part.
__receive() {
	read -r __size || exit
	case $__size in
	bye) echo bye >&7 && exit ;;
	'' | *[!0-9\ ]*) exit ;;
	esac
	eval "set -- $__size"
	__state='' __script='' __input=''
	for __name in __request __state __script __input; do
		[ "$1" = 0 ] || __read "$1" "$2" || exit
		shift 2
	done
}

# Without bash's -N, a shell reads a pipe one byte at a time. On a terminal, -N
# would miss what an earlier read has buffered.
case ${__modes:+terminal}${BASH_VERSION-} in
4.[1-9]* | [5-9]*) __read() { LC_ALL=C read -r -N "$1" "${__name?}"; } ;;
*) __read() {
	__whole='' __part='' __size=$2
	while [ $((__size -= 1)) -ge 0 ]; do
		LC_ALL=C IFS='' read -r __line || return
		__part=$__part$__line$__nl
		# Appending copies, so lines are gathered in batches.
		[ $((__size % 200)) != 0 ] || __whole=$__whole$__part __part=
	done
	eval "$__name=\$__whole"
	unset __whole __part __line
} ;;
esac

# __fresh gives up if a start-up file changed since the login.
__fresh() {
	eval "[ $__watched ]" && return
	echo "bye stale" >&7
	exit
}

__mark() { printf '\036%s%s\n' "$__nonce" "$1"; }

__refuse() {
	__mark "refused $1"
	exit 1
}

# __keep waits until the supervisor has made this command a task.
__keep() {
	trap '__kept=1' USR1
	echo keep >&7
	until [ "${__kept-}" ]; do
		sleep 0.005
		echo waiting >&7
	done
	trap - USR1
}

# __clear takes our descriptors and names out of the command's way.
__clear() {
	exec 2>&6 6>&- 7>&- 8<&-
	unset __runner __exports __functions __watched __modes __request __size __name __kept __home __state
	unset -f __receive __read __fresh __refuse __keep __clear __find_sudo __as_root
}

# __find_sudo never consults PATH, which an earlier command may have changed.
__find_sudo() {
	for __sudo in /usr/bin/sudo /bin/sudo /usr/local/bin/sudo /run/wrappers/bin/sudo /usr/pkg/bin/sudo; do
		[ -x "$__sudo" ] && return
	done
	return 1
}

# __as_root runs $1 in a root shell, whose input is the password's line in __input,
# if there is one, and then __script. That shell skips a password that sudo did not read.
__as_root() {
	__find_sudo || __refuse no-sudo
	set -- /usr/bin/env "SSHMCP_JOB=$SSHMCP_JOB" "${BASH:-/bin/sh}" ${BASH:+--norc} -c "$1" "$0" "$HOME"
	exec 2>&6 6>&- 7>&- 8<&-
	if [ -z "$__input" ]; then
		printf '%s' "$__script" | "$__sudo" -n -- "$@"
		exit
	fi
	# Were the password wrong, sudo would take the next lines as further tries.
	printf %s "$__input" | "$__sudo" -S -p '' -- /usr/bin/env true || __refuse sudo
	printf %s "$__input$__script" | "$__sudo" -S -p '' -- "$@"
	exit
}
