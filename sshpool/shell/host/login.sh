# shellcheck shell=sh
# The environment that the person gets at login, and the runner that uses it.
# shellcheck disable=SC2034,SC2154 # Variables cross between the joined files.

# login sets __exports and __functions to what a login shell passes to its
# children. An interactive one reads past the early return in .bashrc. If that
# fails, a plain one is tried, and then commands go on without.
login() {
	bash=$(command -v bash)
	setsid=$(command -v setsid)
	runner=${bash:-$(command -v sh)}
	__dump="printf '\\n%s\\n' $nonce; unset PWD OLDPWD SHLVL PS1 __dump __probe; export -p; echo $nonce-next; ${bash:+declare -fx;} echo $nonce-end"
	found=$(ask_login -i) || { mark 'login partial' && found=$(ask_login); } || mark 'login none'
	# One variable of an environment holds at most 128 kB.
	[ "${#found}" -lt 120000 ] || found=${found%%"$nonce-next"*}
	__exports=${found%%"$nonce-next"*}
	__functions=${found#"$__exports"}
	__functions=${__functions#"$nonce-next"}
}

ask_login() {
	# The probe also waits on standard input, for a start-up file that ends in
	# "exec fish". There it begins with n, so a question that reads it hears "no".
	probe="$runner ${bash:+--norc }-c 'eval \"\$__dump\"'"
	{
		# shellcheck disable=SC2016 # The inner shell expands these.
		__dump=$__dump __probe=$probe $setsid sh -c '
			echo "$1-shell $$"
			case $SHELL in
			*csh) echo "$__probe" | "$SHELL" -l ;;
			*) echo "nice $__probe" | "$SHELL" -l $2 -c "$__probe" ;;
			esac
			printf "\n%s\n" "$1-gone"' sh "$nonce" "$1" &
		sh -c 'echo "$1-timer $$"; sleep 6 >/dev/null & trap "kill $!; exit" TERM; wait; printf "\n%s\n" "$1-late"' sh "$nonce" &
	} </dev/null 2>/dev/null 8<&- | read_login
}

read_login() {
	inside='' text='' result=1 timer='' probing=''
	while IFS= read -r line; do
		case $line in
		*"$nonce-shell "*) probing=${line##* } ;;
		*"$nonce-timer "*) timer=${line##* } ;;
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

# become_runner replaces this process with one that waits for a command. It is
# tagged $1, which its descendants inherit. $2 is setsid or empty.
become_runner() {
	export SSHMCP_JOB="$1" __runner __exports __functions __watched
	# shellcheck disable=SC2016,SC2086 # The runner expands these; $2 may vanish.
	exec $2 "$runner" ${bash:+--norc} -c 'eval "$__runner"; __receive; eval "$__request"; eval "$__go"' "${runner##*/}"
}

# terminal runs one command on this channel's terminal.
terminal() {
	login
	birth $$
	mark "started $$ $born"
	export __modes
	become_runner "$1" '' 6>&2 2>/dev/null
}
