# shellcheck shell=sh
# The environment that the person gets at login.
# shellcheck disable=SC2034,SC2154,SC2089,SC2090 # Variables cross between the joined files, and one is code.

# login sets _sm_exports and _sm_functions to what a login shell passes to its
# children. An interactive one reads past the early return in .bashrc. If that
# fails, a plain one is tried, and then commands go on without.
login() {
	bash=$(command -v bash)
	find_setsid
	runner=${bash:-$(command -v sh)}
	_sm_dump="printf '\\n%s\\n' $nonce; unset PWD OLDPWD SHLVL PS1 _sm_dump; export -p; echo $nonce-next; ${bash:+declare -fx;} echo $nonce-end"
	found=$(ask_login -i) || { mark 'login partial' && found=$(ask_login); } || mark 'login none'
	# One variable of an environment holds at most 128 kB.
	[ "${#found}" -lt 120000 ] || found=${found%%"$nonce-next"*}
	_sm_exports=${found%%"$nonce-next"*}
	_sm_functions=${found#"$_sm_exports"}
	_sm_functions=${_sm_functions#"$nonce-next"}
}

# macOS and the BSDs have no such program.
find_setsid() {
	setsid=setsid
	command -v setsid >/dev/null && return
	setsid='perl -MPOSIX=setsid -esetsid;exec@ARGV'
	$setsid true 2>/dev/null || setsid=
}

ask_login() {
	# An interactive shell in our session would take the terminal, and not give it back.
	[ -z "$1" ] || [ -n "$setsid" ] || [ -z "${_sm_modes-}" ] || set -- ''
	# The probe also waits on standard input, for a start-up file that ends in
	# "exec fish". There it begins with n, so a question that reads it hears "no".
	probe="$runner ${bash:+--norc }-c 'eval \"\$_sm_dump\"'"
	{
		sleep 6 >/dev/null &
		timer=$!
		echo "$nonce-timer $timer"
		export _sm_dump
		{
			case $SHELL in
			*csh) echo "$probe" | $setsid "$SHELL" -l & ;;
			*) echo "nice $probe" | $setsid "$SHELL" -l ${1:+"$1"} -c "$probe" & ;;
			esac
			echo "$nonce-shell $!"
			wait
			printf '\n%s\n' "$nonce-gone"
		} &
		wait "$timer" && printf '\n%s\n' "$nonce-late"
	} </dev/null 2>/dev/null 8<&- | read_login
}

read_login() {
	inside='' text='' result=1 timer='' probing=''
	while IFS= read -r line; do
		case $line in
		*"$nonce-shell "*) probing=${line##* } ;;
		"$nonce-timer "*) timer=${line##* } ;;
		"$nonce") inside=1 text= ;;
		"$nonce-end") result=0 && break ;;
		"$nonce-gone") break ;;
		"$nonce-late")
			# The probe leads a process group of its own, made just above.
			kill -KILL "${setsid:+-}$probing"
			timer=
			break
			;;
		*) [ -z "$inside" ] || text=$text$line$nl ;;
		esac
	done
	[ -z "$timer" ] || kill "$timer"
	[ "$result" = 0 ] && printf '%s' "$text"
} 2>/dev/null
