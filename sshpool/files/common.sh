# shellcheck shell=sh disable=SC2034 # the scripts that follow use the variables
# Functions for a host with a POSIX shell and GNU, BusyBox or BSD tools.
# Every path that they are given is absolute, so none can pass for an option.

LC_ALL=C
export LC_ALL
unset CDPATH

# Requests spell a newline with this.
nl='
'

die() {
	printf '%s\n' "$1" >&2
	exit 1
}

# unfit ends the script with the code that sends the caller to SFTP.
unfit() { exit 97; }

# The formats in which stat prints a record of a listing, and what inspect needs.
flag=-c record='%A %s %Y %u:%g %n//' facts='%s %h %u:%g %a'

# probe changes them to those of BSD, if need be.
probe() {
	stat -c %s / >/dev/null 2>&1 && return
	stat -f %z / >/dev/null 2>&1 || unfit
	flag=-f record='%Sp %z %m %u:%g %N//' facts='%z %l %u:%g %Mp%Lp'
}

# resolve PATH sets p to the place that writing to PATH would reach.
resolve() {
	p=$1 missing='' hops=0
	until [ -d "${p:=/}" ]; do
		if [ -L "$p" ]; then
			[ $((hops += 1)) -le 40 ] || die 'Too many levels of symbolic links'
			target=$(readlink "$p" && echo .) || exit
			case $target in
			/*) p=${target%??} ;;
			*) p=${p%/*}/${target%??} ;;
			esac
			continue
		fi
		[ -z "$missing" ] || [ ! -e "$p" ] || die 'Not a directory'
		case ${p##*/} in
		..) die 'No such file or directory' ;;
		'' | .) ;;
		*) missing=/${p##*/}$missing ;;
		esac
		p=${p%/*}
	done
	cd -P "$p" 2>/dev/null || die 'Permission denied'
	p=${PWD%/}$missing
	p=${p:-/}
}

# has_size FILE BYTES
has_size() { [ $(($(wc -c <"$1"))) -eq "$2" ] || wrong_size; }

wrong_size() { die 'the copy has the wrong number of bytes'; }

# inspect STAGED FILE learns what replace needs, with one process.
inspect() {
	# shellcheck disable=SC2046 # four words for each
	set -- $(stat "$flag" "$facts" "$1" "$2")
	[ $# -eq 8 ] && new_size=$1 new_owner=$3 names=$6 old_owner=$7 old_mode=$8
}

# replace STAGED FILE MODE, after inspect, puts STAGED in the place of FILE. Where a
# rename would change what FILE is (its other names, its owner, a mount), it writes
# in place. An empty MODE keeps that of FILE.
replace() {
	if [ "$names" -eq 1 ] && [ -w "${2%/*}/" ] && { [ "$new_owner" = "$old_owner" ] || chown "$old_owner" "$1" 2>/dev/null; }; then
		# The mode, access lists and extended attributes, where cp can.
		mode=$3
		cp --attributes-only --preserve=mode,xattr "$2" "$1" 2>/dev/null || mode=${3:-$old_mode}
		[ -s "$1" ] || [ "$new_size" -eq 0 ] || die 'cp --attributes-only emptied the staged copy, as it did before coreutils 8.17'
		{ [ -z "$mode" ] || chmod "$mode" "$1"; } && mv -f "$1" "$2" 2>/dev/null && return
	fi
	overwrite "$@"
}

# overwrite STAGED FILE MODE
overwrite() {
	[ -w "$2" ] || die 'Permission denied'
	trap '' HUP INT TERM PIPE
	# Narrow the mode before the content is there to be read.
	[ -z "$3" ] || [ $((0$3)) -eq $((0$old_mode)) ] || chmod "$3" "$2" || exit
	# Growing the file first finds a full disk while the old content is whole.
	had=$(($(wc -c <"$2")))
	if ! tail -c "+$((had + 1))" "$1" >>"$2"; then
		dd if=/dev/null of="$2" bs=1 seek="$had" 2>/dev/null
		exit 1
	fi
	if ! why=$(dd if="$1" of="$2" bs=262144 conv=notrunc 2>&1 &&
		dd if=/dev/null of="$2" bs=1 seek="$new_size" 2>&1); then
		kept=${1%/*}.kept
		mv "$1" "$kept"
		die "writing in place failed, and the new content is kept in $kept ($why)"
	fi
	# Writing clears the set-user-ID bit.
	chmod "${3:-$old_mode}" "$2" 2>/dev/null || :
}
