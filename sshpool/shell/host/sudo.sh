# shellcheck shell=sh
# Runs a runner's request in a second runner, as root.
# shellcheck disable=SC2154 # Requests set variables here.

# _sm_refuse takes a reason, after which may come a space and what sudo said.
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

# _sm_as_root runs $1 in a root shell, whose input is the password's line in _sm_input, if
# there is one, and then _sm_script. That shell skips a password that sudo did not read.
_sm_as_root() {
	_sm_find_sudo || _sm_refuse no-sudo
	[ -z "$_sm_input" ] || _sm_check_password
	set -- -- /usr/bin/env "SSHMCP_JOB=$SSHMCP_JOB" "${BASH:-/bin/sh}" ${BASH:+--norc} -c "$1" "$0" "$HOME"
	if [ -z "$_sm_input" ]; then set -- -n "$@"; else set -- -kS -p '' "$@"; fi
	exec 7>&- 8<&-
	printf %s "$_sm_input$_sm_script" | "$_sm_sudo" "$@" 2>&6 6>&-
	exit
}
