# shellcheck shell=sh
# Starts a runner with what the login has found.
# shellcheck disable=SC2034,SC2154 # Variables cross between the joined files.

share_login() { export _sm_skip _sm_runner _sm_exports _sm_functions _sm_watched; }

# start_runner runs a shell that waits for a command. It is tagged $1, which its
# descendants inherit. $2 has exec and $setsid, or either, or none.
start_runner() {
	case $2 in exec*) export SSHMCP_JOB ;; esac
	# shellcheck disable=SC2016,SC2086 # The runner expands these; $2 may vanish.
	SSHMCP_JOB=$1 $2 "$runner" ${bash:+--norc} -c 'eval "$_sm_runner"; eval "$_sm_request"; eval "$_sm_go"' "${runner##*/}"
}

# terminal runs one command on this channel's terminal.
terminal() {
	login
	share_login
	birth $$
	mark "started $$ $born"
	export _sm_modes
	start_runner "$1" exec 6>&2 2>/dev/null
}
