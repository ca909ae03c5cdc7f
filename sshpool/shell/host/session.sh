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

__save() {
	[ -z "${__saved-}" ] || return 0
	__saved=$-
	if [ -n "${BASH_VERSION-}" ] && ! [ -f /dev/fd/10 ] && eval 'true >&10'; then
		eval '(__report) >&10'
	elif ! [ -f /dev/fd/9 ]; then
		(__report) >&9
	fi || :
}

__report() {
	set +aeuvx
	trap - EXIT
	unset -f printf set unset export declare compgen shopt alias umask ulimit echo read
	case ${SHELLOPTS:-$(set +o)} in *:pipefail* | *"-o pipefail"*) __saved="$__saved pipefail" ;; esac
	__mark "options $__saved"
	__text=$PWD$__nl
	while [ -n "$__text" ]; do
		__mark "dir ${__text%%"$__nl"*}"
		__text=${__text#*"$__nl"}
	done
	# These belong to a connection or a process, and must not outlive it.
	[ "${SSH_AUTH_SOCK-}" != "$__socket" ] || unset SSH_AUTH_SOCK
	[ "${TERM-}" != dumb ] || unset TERM
	unset SSH_CLIENT SSH_CONNECTION SSH_TTY SSHMCP_JOB __script __go __input __socket __status __saved __hide __l __nl __text
	if [ -n "${BASH_VERSION-}" ]; then __report_bash; else __report_sh; fi
	__mark saved
}

# Each mark is short enough to be one atomic write, so a child that is still
# printing cannot land inside it.
__report_bash() {
	__text=$(
		shopt -p
		shopt -s extglob
		__names=$(compgen -v -X '@(BASH|BASH_!(ENV)|BASHOPTS|BASHPID|SHELLOPTS|?(E)UID|PPID|GROUPS|FUNCNAME|DIRSTACK|PIPESTATUS|?(S)RANDOM|SECONDS|EPOCH*|LINENO|HISTCMD|COMP_WORDBREAKS|PWD|SHLVL|_|__nonce|__text)')
		eval "declare -p ${__names//$'\n'/ }"
		__settings
		unset -f __open_report __save __report __report_bash __report_sh __settings __mark
		declare -f
	)
	LC_ALL=C
	printf -v __text %q "$__text"
	__at=0
	while [ "$__at" -lt "${#__text}" ]; do
		__mark "state ${__text:__at:3500}"
		__at=$((__at + 3500))
	done
}

__report_sh() {
	(
		unset PWD PPID RANDOM LINENO OPTIND SHLVL EPOCHSECONDS EPOCHREALTIME FUNCNAME __nonce _
		set
		export -p
		__settings
	) | while IFS= read -r __text; do __mark "line $__text"; done
}

__settings() {
	printf 'umask '
	umask
	for __limit in c n s v; do
		printf 'ulimit -S -%s ' "$__limit"
		ulimit -S "-$__limit" || echo
	done
	[ -z "${BASH_VERSION-}" ] || alias -p
}
