# shellcheck shell=sh
# Checks that sudo takes the password in _sm_input, before anything is sent after it.
# shellcheck disable=SC2154 # Requests set variables here.

# _sm_take_turn waits until no other call is trying this password, so that a stale one
# counts as one failure. The turn is the link $_sm_turn, to the holder's process ID.
_sm_take_turn() {
	[ -d "${_sm_turn%/*}" ] || (umask 077 && mkdir -p "${_sm_turn%/*}")
	_sm_waits=0 _sm_misses=0
	until ln -s $$ "$_sm_turn"; do
		if ! _sm_holder=$(readlink "$_sm_turn"); then
			[ $((_sm_misses += 1)) -lt 10 ] || return # The link cannot be made here.
		elif kill -0 "$_sm_holder" && [ $((_sm_waits += 1)) -lt 1500 ]; then
			_sm_misses=0
			sleep 0.02
		else
			[ "$(readlink "$_sm_turn")" != "$_sm_holder" ] || rm -f "$_sm_turn" || return
		fi
	done
}

# _sm_try_password gives sudo the password alone: were it wrong, sudo would take further
# lines as further tries. What later calls must know is left beside $_sm_turn.
# With -k sudo ignores its ticket, so it reads the line and keeps it out of its I/O log.
_sm_try_password() {
	[ ! -e "$_sm_turn.unasked" ] || return 77
	[ ! -e "$_sm_turn.refused" ] || { _sm_said=$(cat "$_sm_turn.refused"); return 1; }
	_sm_said=$(printf %s "$_sm_input" | "$_sm_sudo" -kS -p '' -- /usr/bin/env /bin/sh -c 'if read -r _; then exit 77; fi' 2>&1)
	case $? in
	0) ;;
	77) true >"$_sm_turn.unasked"; return 77 ;; # A rule now says NOPASSWD.
	1) printf %s "$_sm_said" >"$_sm_turn.refused"; return 1 ;;
	*) return 1 ;;
	esac
}

# _sm_check_password empties _sm_input if sudo no longer asks. _sm_name names the
# password, unless this is its first try.
_sm_check_password() {
	_sm_turn=/dev/null/none
	[ -z "$_sm_name" ] || { _sm_turn=$_sm_home/.local/state/sshmcp/sudo/$_sm_name && _sm_take_turn; }
	_sm_try_password
	_sm_status=$?
	rm -f "$_sm_turn" &
	case $_sm_status in
	1) _sm_refuse "sudo $(printf %.200s "$_sm_said" | LC_ALL=C tr '\n\r' '  ')" ;;
	77) _sm_input= ;;
	esac
} 6>&- 7>&- 8<&-
