# shellcheck shell=sh
# Sourced by the other scripts, to install the programs that they lack.

tools=${XDG_CACHE_HOME:-$HOME/.cache}/sshmcp-tools
PATH=$tools/bin:$PATH:/usr/sbin

as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

has() {
	case $1 in
	venv) /usr/bin/python3 -c 'import ensurepip' ;;
	*) command -v "$1" ;;
	esac >/dev/null 2>&1
}

# debian PROGRAM[:PACKAGE]... installs the packages whose programs are missing.
# Where it cannot, it names them and goes on, except under CI=true.
debian() {
	missing=
	for want; do has "${want%:*}" || missing="$missing ${want#*:}"; done
	[ -n "$missing" ] || return 0
	# shellcheck disable=SC2086 # a list of words
	if has apt-get && echo "Installing:$missing" >&2 && as_root apt-get update -qq >&2 &&
		as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing >&2; then
		# Debian opens port 22 to the network on installing sshd; the tests start their own.
		case $missing in *openssh-server*) [ ! -d /run/systemd/system ] || as_root systemctl disable --now ssh ;; esac
	else
		echo "Could not install:$missing. What needs them is skipped." >&2
		[ "${CI-}" != true ]
	fi
}

# conda PROGRAM PACKAGE installs into $tools from conda-forge, and fails without micromamba.
conda() {
	[ ! -x "$tools/bin/$1" ] || return 0
	has micromamba || return 1
	if [ -d "$tools/conda-meta" ]; then verb=install; else verb=create; fi
	micromamba "$verb" --quiet --yes --prefix "$tools" --channel conda-forge "$2" >&2
}

# go_tool PROGRAM VERSION PACKAGE installs a Go program into $tools, ready-built if it can.
go_tool() {
	conda "$1" "$1=$2" || GOBIN=$tools/bin go install "$3@v$2"
}
