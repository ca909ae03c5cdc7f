#!/bin/sh
# Prints the licences of everything that is built into the binary, for a release.
set -eu
cd "$(dirname "$0")/.."

show() {
	printf '\n==== %s ====\n\n' "$1"
	shift
	cat "$@"
}

show "xterm.js and its add-ons" dashboard/static/xterm/LICENSE
show Go "$(go env GOROOT)/LICENSE"
for system in linux windows; do
	GOOS=$system go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' .
done | sort -u | while read -r module dir; do
	show "$module" "$dir"/LICEN[SC]E*
done
