# shellcheck shell=sh
# Has a runner wait until the supervisor has made its command a task.

# shellcheck disable=SC3049 # After "command", it takes the action for a signal.
command trap '_sm_kept=1' USR1
echo keep >&7
until [ "${_sm_kept-}" ]; do
	sleep 0.005
	echo waiting >&7
done
command trap - USR1
unset _sm_kept
