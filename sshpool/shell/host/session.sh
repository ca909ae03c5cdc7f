# shellcheck shell=bash
# Sends a session's state to the client when its command ends. The client gives
# it to the next command's runner, so no process has to stay alive for it.
# shellcheck disable=SC2034,SC2154 # Requests set and read variables here.

# __open_report keeps the command's first standard error on descriptor 9. Closed
# while the command runs, bash moves it to 10, where no child inherits it.
__open_report() {
	exec 9>&2
	__hide=9
	[ -z "${BASH_VERSION-}" ] || { __hide=- && eval 'exec 10>&-'; }
}

__first_options=${BASHOPTS-}

__save() {
	[ -z "${__saved-}" ] || return 0
	__saved=$-
	case ${SHELLOPTS:-$(set +o)} in *:pipefail* | *"-o pipefail"*) __saved="$__saved pipefail" ;; esac
	if [ -n "${BASH_VERSION-}" ] && ! [ -f /dev/fd/10 ] && eval 'true >&10'; then
		eval '__report >&10'
	elif ! [ -f /dev/fd/9 ]; then
		__report >&9
	fi || :
}

# Each mark is short enough to be one atomic write, so a child that is still
# printing cannot land inside it.
__report() {
	set +avx
	unset -f printf set unset export declare compgen shopt alias umask ulimit echo read
	__mark "options $__saved"
	__text=$PWD$__nl
	while [ -n "$__text" ]; do
		__mark "dir ${__text%%"$__nl"*}"
		__text=${__text#*"$__nl"}
	done
	if [ -n "${BASH_VERSION-}" ]; then
		__text=$(__describe_bash)
		LC_ALL=C __send_quoted
	else
		__describe_sh | while IFS= read -r __line; do __mark "line $__line"; done
	fi
	__mark saved
}

__send_quoted() {
	printf -v __text %q "$__text"
	__at=0
	while [ "$__at" -lt "${#__text}" ]; do
		__mark "state ${__text:__at:3500}"
		__at=$((__at + 3500))
	done
}

__describe_bash() {
	[ "${BASHOPTS-unknown}" = "$__first_options" ] || shopt -p
	__describe_settings
	alias -p
	__text=$(shopt -s extglob && compgen -v -X '@(BASH|BASH_!(ENV)|BASHOPTS|BASHPID|SHELLOPTS|?(E)UID|PPID|GROUPS|FUNCNAME|DIRSTACK|PIPESTATUS|?(S)RANDOM|SECONDS|EPOCH*|LINENO|HISTCMD|COMP_WORDBREAKS|_)')
	eval "declare -p ${__text//$'\n'/ }"
	unset -f __open_report __save __report __send_quoted __describe_bash __describe_sh __describe_settings __mark
	declare -f
}

__describe_sh() {
	__describe_settings
	unset PPID RANDOM LINENO OPTIND EPOCHSECONDS EPOCHREALTIME FUNCNAME _
	set
	export -p
}

# __describe_settings also forgets what belongs to a connection, a process or us.
__describe_settings() {
	printf 'umask '
	umask
	for __limit in c n s v; do
		printf 'ulimit -S -%s ' "$__limit"
		ulimit -S "-$__limit" || echo
	done
	[ "${SSH_AUTH_SOCK-}" != "$__socket" ] || unset SSH_AUTH_SOCK
	[ "${TERM-}" != dumb ] || unset TERM
	unset SSH_CLIENT SSH_CONNECTION SSH_TTY SSHMCP_JOB PWD SHLVL
	unset __script __go __input __socket __status __saved __hide __nl __text __nonce __limit __first_options
}
