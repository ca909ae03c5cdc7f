# shellcheck shell=sh

# tagged prints the processes that started with variable $1 set to $2. Where there
# is a /proc, it looks into the environment files that follow.
tagged() {
	name=$1 value=$2
	shift 2
	if [ -r /proc/self/stat ]; then
		# BusyBox's grep stops at a NUL, so head names the files and tr splits them.
		head -n 100000 /dev/null "$@" | LC_ALL=C tr '\000' '\n' |
			LC_ALL=C awk -F/ -v entry="$name=$value" '/^==> .proc.[0-9]+.environ <==$/ { pid = $3 } $0 == entry { printf "%s ", pid }'
	else
		ps axeww -o pid= -o command= | awk -v name="$name" -v value="$value" 'index($0, name "=" value) { printf "%s ", $1 }'
	fi
} 2>/dev/null
