# shellcheck shell=bash
# Runs a runner's request in a second runner, as root.
# shellcheck disable=SC2154 # Requests set variables here.

_sm_refuse() {
	printf '\036%srefused %s\n' "$_sm_nonce" "$1"
	exit 1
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
	# end_command cannot see root's output filters, so they get a group and a wait here.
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
