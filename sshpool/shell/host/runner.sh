# shellcheck shell=bash
# The runner: a fresh shell process that runs one command. It is bash where the
# host has it and POSIX sh elsewhere, so bash's own forms stand behind a test.
# Its names begin with _sm_, as it shares them with the command.
# It starts ahead of time with standard error on descriptor 6, events for the
# supervisor on 7, a pipe as old as the login on 8, and one for its ID on 9.
# Each line here costs every command time, so a request brings what only it needs.
# shellcheck disable=SC2034,SC2154 # Requests set and read variables here.

_sm_home=${1:-$HOME}
set --
read -r _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _sm_born _ </proc/self/stat || echo "runner $$" >&7
# The first runner skips the copy of the resident's script, if that came with the boot line.
[ -z "${_sm_skip-}" ] || eval "$_sm_skip; unset _sm_skip _sm_l _sm_p"
eval "$_sm_exports"
export PAGER=cat GIT_PAGER=cat MANPAGER=cat SYSTEMD_PAGER=cat AWS_PAGER='' DEBIAN_FRONTEND=noninteractive PYTHONUNBUFFERED=1

# _sm_read sets variable $1 to the next $2 bytes, which are $3 lines. Without
# bash's -N, a shell reads a pipe one byte at a time. On a terminal, -N would
# miss what an earlier read has buffered.
case ${_sm_modes:+terminal}${BASH_VERSION-} in
4.[1-9]* | [5-9]*) _sm_read() { LC_ALL=C read -r -N "$2" "$1" || exit; } ;;
*) _sm_read() {
	_sm_whole='' _sm_part='' _sm_lines=$3
	while [ $((_sm_lines -= 1)) -ge 0 ]; do
		LC_ALL=C IFS='' read -r _sm_line || exit
		_sm_part="$_sm_part$_sm_line
"
		# Appending copies, so lines are gathered in batches.
		[ $((_sm_lines % 200)) != 0 ] || _sm_whole=$_sm_whole$_sm_part _sm_part=
	done
	eval "$1=\$_sm_whole"
	unset _sm_whole _sm_part _sm_line
} ;;
esac

read -r _sm_size _sm_lines || exit
case $_sm_size in
bye) echo bye >&7 && exit ;;
'' | *[!0-9]*) exit ;;
esac
_sm_read _sm_request "$_sm_size" "$_sm_lines"
