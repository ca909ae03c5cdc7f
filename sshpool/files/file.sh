# shellcheck shell=sh disable=SC2154 # common.sh comes first
# Reading and writing one file, each in one round trip.

# absolute PATH sets f. The working directory is not the home under every sudo.
absolute() {
	case $1 in
	/*) f=$1 ;;
	*) f=${HOME%/}/$1 ;;
	esac
}

# peek PATH BYTES WHOLE ROOM prints the record of PATH, and then a file's first BYTES
# or a directory's records, in ROOM. With WHOLE, a file of BYTES or more is not read.
peek() {
	absolute "$1"
	# If ls finds what stat does not, the fault is that stat's.
	with_stat look 2>/dev/null || { ls -dL "$f" >/dev/null && unfit; } || exit 1
	printf '%s\n' "$about"
	size=${about#* }
	if [ -d "$f" ]; then
		{ [ -r "$f" ] && cd "$f" 2>/dev/null; } || die 'Permission denied'
		find . ! -name . -prune -exec stat "$flag" "$record" {} + 2>/dev/null | head -c "$4"
	elif [ -f "$f" ] && { [ -z "$3" ] || [ "${size%% *}" -lt "$2" ]; }; then
		# The head of OpenBSD has no -c.
		head -c "$2" "$f" || { head -c 1 /dev/null 2>/dev/null || unfit; exit 1; }
	fi
}

look() { about=$(stat -L "$flag" "${record%\%*}.//" "$f"); }

# with_stat COMMAND... is spared the process of a probe where the usual format works.
with_stat() { "$@" 2>/dev/null || { probe && "$@"; }; }

# ending PATH BYTES
ending() { absolute "$1" && tail -c "$2" "$f"; }

# sift COMMAND... keeps a log's NULs from COMMAND, to which they would be one huge line.
sift() { if [ -n "$holes" ]; then tr -d '\000' | "$@"; else "$@"; fi; }

# excerpt PATH FROM BYTES COUNT PATTERN HOLES prints the number of line FROM, which
# stays negative unless COUNT is set, and BYTES of the lines from there on.
excerpt() {
	absolute "$1"
	from=$2 holes=$6
	if [ "$from" -lt 0 ] && [ -n "$4" ]; then
		lines=$(sift grep -ac '' <"$f")
		from=$((lines + from < 0 ? 1 : lines + from + 1))
	elif [ "$from" -lt 0 ]; then
		from=$((-$(tail -n "${from#-}" "$f" | sift grep -ac '')))
	fi
	echo "$from"
	[ "$from" -lt 0 ] && from=${from#-} || from=+$from
	if [ -z "$5" ]; then
		tail -n "$from" "$f" | sift head -c "$3"
		return
	fi
	dialect=-E
	echo | grep -P '' >/dev/null 2>&1 && dialect=-P
	grep "$dialect" -e "$5" </dev/null
	[ $? -le 1 ] || exit 1
	tail -n "$from" "$f" | sift grep -an "$dialect" -e "$5" | cut -b 1-4000 | head -c "$3"
}

# has_sum FILE MD5 notices a change by accident. BusyBox often lacks the other sums.
has_sum() {
	for tool in md5sum md5 unfit; do command -v $tool >/dev/null && break; done
	sum=$($tool <"$1") || exit
	[ "${sum%% *}" = "$2" ]
}

# splice HEAD TAIL prints standard input between so many of the first and last bytes of $p.
splice() { { [ "$1" = 0 ] || head -c "$1" "$p"; } && cat && { [ "$2" = 0 ] || tail -c "$2" "$p"; }; }

# save PATH BYTES MODE STAGE HEAD TAIL OLD NEW replaces PATH by what splice prints,
# provided that the two have the MD5 sums OLD and NEW, where those are given.
save() {
	command -v stat >/dev/null || unfit
	absolute "$1"
	resolve "$f"
	[ ! -d "$p" ] || die 'Is a directory'
	stage=${p%/*}/$4
	if [ -e "$p" ]; then
		[ -f "$p" ] || die 'it is not a regular file'
		[ -w "$p" ] || { true >>"$p" && die 'Permission denied'; } || exit 1
		[ -w "${p%/*}/" ] || stage=${TMPDIR:-/tmp}/$4
	elif [ -n "$7" ]; then
		exit 96
	elif [ ! -d "${p%/*}/" ]; then
		mkdir -p "${p%/*}" || exit 1
	fi
	trap 'rm -rf "$stage"' EXIT
	trap 'exit 1' HUP INT TERM PIPE
	mkdir -m 700 "$stage" && splice "$5" "$6" >"$stage/new" || exit 1
	[ -z "$8" ] || has_sum "$stage/new" "$8" || exit 96
	[ -z "$7" ] || { [ -e "$p" ] && has_sum "$p" "$7"; } || exit 96
	if [ -e "$p" ]; then
		with_stat inspect "$stage/new" "$p" || exit 1
		[ "$new_size" -eq "$2" ] || wrong_size
		replace "$stage/new" "$p" "$3"
	else
		has_size "$stage/new" "$2"
		{ [ -z "$3" ] || chmod "$3" "$stage/new"; } && mv -f "$stage/new" "$p" && echo created
	fi
}
