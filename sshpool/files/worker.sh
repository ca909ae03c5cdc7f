# shellcheck shell=sh disable=SC2154,SC2016,SC2089,SC2090 # common.sh comes first, and some variables hold scripts
# One channel of a transfer. It runs a request a line, and a request may be
# followed by as many bytes as it says that it will read.

# describe FIND-ARGUMENTS... prints a record for each entry that find selects,
# and one more for each link. No name holds "//", so that ends a record.
# It is text, so that a shell that xargs starts can have it too.
describe='describe() {
	if [ -n "$gnu" ]; then
		find "$@" -printf "%M %s %T@ %U:%G %p//\n" -type l -printf "> %p//\n%l\n\0"
	else
		find "$@" -exec stat "$flag" "$record" {} + -type l -exec sh -c "$targets" sh {} +
	fi
}'
targets='for link; do printf "> %s//\n" "$link"; readlink "$link"; printf "\0"; done'
eval "$describe"

# list DEPTH FIND-TEST... describes the tree, short of the directories that pass the test.
list() {
	depth=$1
	shift
	describe . -maxdepth "$depth" \( ! -name . -type d \( "$@" \) -prune -o -name '*' \)
}

# list_only DIR... describes what those of the directories that exist hold.
list_only() {
	for dir; do
		[ ! -d "$dir" ] || printf '%s\0' "$dir"
	done | xargs -0 sh -c "$describe"'
		describe "$@" -mindepth 1 -maxdepth 1' sh
}

# locate PATH INSIDE prints the facts about PATH, or about its child INSIDE if it
# is a directory, each ending in a NUL. It fails if there is nothing to list.
locate() {
	[ -n "$fit" ] || unfit
	case $1 in
	/*) resolve "$1" ;;
	*) resolve "$HOME/$1" ;;
	esac
	[ -z "$2" ] || [ ! -d "$p" ] || resolve "${p%/}/$2"
	cd -P "$HOME" 2>/dev/null || cd /
	printf '%s\0' "$p" "$PWD" "$owner" "$gnu" "$gzip"
	[ ! -e "$p" ] || describe "$p" -prune || exit
	printf '\0'
	[ -d "$p" ]
}

# get FILE BLOCK BLOCKS and put FILE BLOCK BYTES count in blocks of 256 KiB.
get() { dd if="$1" bs=262144 skip="$2" count="$3"; }

put() {
	if [ -n "$gnu" ]; then
		dd of="$1" bs=262144 seek="$2" count="$3" conv=notrunc iflag=fullblock,count_bytes
	else
		head -c "$3" | dd of="$1" bs=262144 seek="$2" conv=notrunc
	fi
}

# unpack BYTES [z] extracts an archive whose names start at the root.
unpack() {
	head -c "$1" | {
		# The tar of BusyBox applies the umask in spite of -p.
		cd / && umask 0 && tar "-xpo$2f" -
		status=$?
		cat >/dev/null
		exit $status
	}
}

# try N COMMAND... reports a failure of the Nth operation, and goes on.
try() {
	n=$1
	shift
	why=$("$@" 2>&1) || printf '%s %s\0' "$n" "$why"
}

# each N DIR COMMAND NAME... runs COMMAND in DIR once for all the names, and if
# that fails, for each in turn to learn which. They are operations N, N+1 and so on.
each() {
	i=$1 dir=$2 action=$3
	shift 3
	(within "$dir" "$action" "$@") 2>/dev/null && return
	for name; do
		try "$i" within "$dir" "$action" "$name"
		i=$((i + 1))
	done
}

within() {
	if ! cd "$1" 2>/dev/null; then
		[ -e "$1" ] && die 'Permission denied'
		die 'No such file or directory'
	fi
	shift
	"$@"
}

make_private() { mkdir -p "$@"; }

make_parents() { umask "$mask" && mkdir -p "$@"; }

remove() { rm -rf "$@"; }

publish() {
	if [ $# -eq 1 ] && [ ! -e "$1" ] && [ ! -L "$1" ]; then return; fi
	mv -f "$@" ../ && return
	# The mv of BusyBox cannot replace a link that loops.
	[ $# -eq 1 ] && [ -L "../$1" ] && [ ! -e "../$1" ] && rm -f "../$1" && mv -f "$1" ../
}

# stamp PATH SECONDS TOUCH-TIME sets the modification time.
stamp() {
	if [ -n "$gnu" ]; then touch -chd "@$2" "$1"; else TZ=UTC0 touch -ct "$3" "$1"; fi
}

# make_link PATH SECONDS TOUCH-TIME MODE TARGET
make_link() { { [ -L "$1" ] || ln -s -- "$5" "$1"; } && { [ -z "$gnu" ] || stamp "$@"; }; }

# adjust PATH SECONDS TOUCH-TIME MODE
adjust() { chmod "$4" "$1" && stamp "$@"; }

# seal FILE SECONDS TOUCH-TIME MODE BYTES removes a staged file that is not right.
seal() {
	(has_size "$1" "$5" && adjust "$@") && return
	rm -f "$1"
	return 1
}

# supplant STAGED SECONDS TOUCH-TIME MODE FILE
supplant() {
	[ -e "$1" ] || return 0
	inspect "$1" "$5" && replace "$1" "$5" "$4" && { stamp "$5" "$2" "$3" 2>/dev/null || :; }
}

serve() {
	unset TAR_OPTIONS GZIP
	COPYFILE_DISABLE=1 # or the tar of macOS adds entries of its own
	export COPYFILE_DISABLE
	mask=$(umask) fit=yes gnu='' gzip='' owner=$(id -u):$(id -g)
	umask 077
	for tool in find xargs dd head stat; do command -v $tool >/dev/null || fit=; done
	command -v gzip >/dev/null && gzip=z
	if [ -z "$fit" ] || ! head -c 1 /dev/null 2>/dev/null; then
		fit=
	elif probe && find / -prune -printf '' 2>/dev/null &&
		dd if=/dev/null iflag=fullblock,count_bytes status=none 2>/dev/null &&
		touch -chd @1.5 /nonexistent/x 2>/dev/null && tar --quoting-style=c --version >/dev/null 2>&1; then
		gnu=yes
	fi
	export gnu flag record targets
	exec 3>&1
	# A request starts with the mark, so that the unread rest of a file is never run.
	while IFS= read -r request && [ "${request%% *}" = "$1" ]; do
		complaint=$(eval "${request#* }" 2>&1 >&3)
		status=$?
		printf '%s%s %s\0' "$1" "$status" "$complaint"
		# The caller may be stuck sending what a failed request did not read.
		case $status:$request in [!0]*:"$1 put "*) exit ;; esac
	done
}
