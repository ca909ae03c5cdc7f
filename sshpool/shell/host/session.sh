# shellcheck shell=bash
# Sends a session's state to the client when its command ends. The client gives
# it to the next command's runner, so no process has to stay alive for it.
# shellcheck disable=SC2034,SC2154 # Requests set and read variables here.

_sm_nl='
'
_sm_socket=${SSH_AUTH_SOCK-}

_sm_mark() { printf '\036%s%s\n' "$_sm_nonce" "$1"; }

# _sm_open_report keeps the command's first standard error on descriptor 9. Closed
# while the command runs, bash moves it to 10, where no child inherits it.
_sm_open_report() {
	exec 9>&2
	_sm_hide=9
	[ -z "${BASH_VERSION-}" ] || { _sm_hide=- && eval 'exec 10>&-'; }
}

# _sm_hook saves the state at any exit, and leaves $? for a trap that follows it.
_sm_hook='{ _sm_save_at_exit; } 2>/dev/null && :'
_sm_save_at_exit() {
	set -- "$?"
	_sm_save
	return "$1"
}

# The command's own EXIT trap is put behind the hook, and does not replace it.
# shellcheck disable=SC2016 # POSIX sh could not parse this.
case ${BASH_VERSION-} in 4.[2-9]* | [5-9]*) eval 'trap() {
	builtin trap "$@" || return
	{
		[ "$BASHPID" = "$$" ] || return 0
		eval "set -- $(builtin trap -p EXIT)"
		case ${3-} in "$_sm_hook"*) ;; *) builtin trap "$_sm_hook$_sm_nl${3-}" EXIT ;; esac
	} 2>/dev/null
}' ;; esac

_sm_first_options=${BASHOPTS-}

_sm_save() {
	[ -z "${_sm_saved-}" ] || return 0
	_sm_saved=$-
	case ${SHELLOPTS:-$(set +o)} in *:pipefail* | *"-o pipefail"*) _sm_saved="$_sm_saved pipefail" ;; esac
	if [ -n "${BASH_VERSION-}" ] && ! [ -f /dev/fd/10 ] && eval 'true >&10'; then
		eval '_sm_report >&10'
	elif ! [ -f /dev/fd/9 ]; then
		_sm_report >&9
	fi || :
}

# Each mark is short enough to be one write, even for bash 4, so a child that is
# still printing cannot land inside it. Where it does, the size gives that away.
_sm_report() {
	set +avx
	unset -f printf set unset export declare compgen shopt alias umask ulimit echo read
	_sm_mark "options $_sm_saved"
	_sm_text=$PWD$_sm_nl
	while [ -n "$_sm_text" ]; do
		_sm_mark "dir ${_sm_text%%"$_sm_nl"*}"
		_sm_text=${_sm_text#*"$_sm_nl"}
	done
	if [ -n "${BASH_VERSION-}" ]; then
		_sm_text=$(_sm_describe_bash)
		LC_ALL=C _sm_send_quoted
	else
		_sm_describe_sh | while IFS= read -r _sm_line; do _sm_mark "line $_sm_line"; done
	fi
	_sm_mark "saved ${_sm_size-}"
}

_sm_send_quoted() {
	printf -v _sm_text %q "$_sm_text"
	_sm_at=0 _sm_size=${#_sm_text}
	while [ "$_sm_at" -lt "$_sm_size" ]; do
		# Taking a part costs as much as the whole is long.
		[ $((_sm_at % 96000)) != 0 ] || _sm_part=${_sm_text:_sm_at:96000}
		_sm_mark "state ${_sm_part:_sm_at%96000:960}"
		_sm_at=$((_sm_at + 960))
	done
}

_sm_describe_bash() {
	set +eu
	[ "${BASHOPTS-unknown}" = "$_sm_first_options" ] || shopt -p
	_sm_text=
	for _sm_limit in "${DIRSTACK[@]:1}"; do printf -v _sm_text 'builtin pushd -n %q >/dev/null\n%s' "$_sm_limit" "$_sm_text"; done
	printf %s "$_sm_text"
	_sm_describe_settings
	_sm_text=$(shopt -s extglob && compgen -v -X '@(BASH|BASH_!(ENV)|BASHOPTS|BASHPID|SHELLOPTS|?(E)UID|PPID|GROUPS|FUNCNAME|DIRSTACK|PIPESTATUS|?(S)RANDOM|SECONDS|EPOCH*|LINENO|HISTCMD|COMP_WORDBREAKS|POSIXLY_CORRECT|_)')
	eval "declare -p ${_sm_text//$'\n'/ }"
	unset -f trap _sm_save_at_exit _sm_open_report _sm_save _sm_report _sm_send_quoted _sm_describe_bash _sm_describe_sh _sm_describe_settings _sm_mark
	# A function may need extglob to be parsed, and have outlived it.
	echo 'shopt -s extglob'
	declare -f
	printf 'builtin '
	shopt -p extglob
	# These come last, as they change how a function is parsed.
	alias -p
	declare -p POSIXLY_CORRECT 2>/dev/null
}

_sm_describe_sh() {
	_sm_describe_settings
	unset PPID RANDOM LINENO OPTIND EPOCHSECONDS EPOCHREALTIME FUNCNAME _
	set
	export -p
}

# _sm_describe_settings also forgets what belongs to a connection, a process or us.
_sm_describe_settings() {
	printf 'umask '
	umask
	for _sm_limit in c n s v; do
		printf 'ulimit -S -%s ' "$_sm_limit"
		ulimit -S "-$_sm_limit" || echo
	done
	[ "${SSH_AUTH_SOCK-}" != "$_sm_socket" ] || unset SSH_AUTH_SOCK
	[ "${TERM-}" != dumb ] || unset TERM
	unset SSH_CLIENT SSH_CONNECTION SSH_TTY SSHMCP_JOB PWD SHLVL
	unset _sm_script _sm_go _sm_input _sm_socket _sm_status _sm_saved _sm_hook _sm_hide _sm_nl _sm_text _sm_nonce _sm_limit _sm_first_options
}
