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

# probe picks the format in which stat prints a record of a listing.
probe() {
	if stat -c %s / >/dev/null 2>&1; then
		flag=-c record='%A %s %Y %u:%g %n//' facts='%h %u:%g %a'
	elif stat -f %z / >/dev/null 2>&1; then
		flag=-f record='%Sp %z %m %u:%g %N//' facts='%l %u:%g %Mp%Lp'
	else
		unfit
	fi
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
has_size() {
	[ $(($(wc -c <"$1"))) -eq "$2" ] || die 'the copy has the wrong number of bytes'
}

# replace STAGED FILE MODE puts STAGED in the place of FILE. Where a rename would
# change what FILE is (its other names, its owner, a mount), it writes in place.
# An empty MODE keeps that of FILE.
replace() {
	# shellcheck disable=SC2046 # three words
	set -- "$1" "$2" "$3" $(stat "$flag" "$facts" "$2")
	[ $# -eq 6 ] || exit
	if [ "$4" -eq 1 ] && [ -w "${2%/*}/" ] && chown "$5" "$1" 2>/dev/null; then
		# Access lists and extended attributes, where cp can.
		if [ -s "$1" ]; then
			cp --attributes-only --preserve=mode,xattr "$2" "$1" 2>/dev/null
			[ -s "$1" ] || die 'cp --attributes-only emptied the staged copy, as it did before coreutils 8.17'
		fi
		chmod "${3:-$6}" "$1" && mv -f "$1" "$2" 2>/dev/null && return
	fi
	[ -w "$2" ] || die 'Permission denied'
	trap '' HUP INT TERM PIPE
	# Narrow the mode before the content is there to be read.
	[ -z "$3" ] || [ $((0$3)) -eq $((0$6)) ] || chmod "$3" "$2" || exit
	# Growing the file first finds a full disk while the old content is whole.
	had=$(($(wc -c <"$2")))
	if ! tail -c "+$((had + 1))" "$1" >>"$2"; then
		dd if=/dev/null of="$2" bs=1 seek="$had" 2>/dev/null
		exit 1
	fi
	if ! why=$(dd if="$1" of="$2" bs=262144 conv=notrunc 2>&1 &&
		dd if=/dev/null of="$2" bs=1 seek=$(($(wc -c <"$1"))) 2>&1); then
		kept=${1%/*}.kept
		mv "$1" "$kept"
		die "writing in place failed, and the new content is kept in $kept ($why)"
	fi
	# Writing clears the set-user-ID bit.
	chmod "${3:-$6}" "$2" 2>/dev/null || :
}
