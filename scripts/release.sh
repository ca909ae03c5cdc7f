#!/bin/sh
# Builds a snapshot of the release into dist/, then unpacks this machine's archive
# and package elsewhere and runs the demo from each. With "publish", it releases
# the tag that is checked out, which needs GITHUB_TOKEN.
set -eu
cd "$(dirname "$0")/.."
. scripts/install.sh

go_tool goreleaser 2.11.2 github.com/goreleaser/goreleaser/v2
if [ "${1-}" = publish ]; then exec goreleaser release --clean; fi
goreleaser release --clean --snapshot

unpacked=$(mktemp -d)
trap 'rm -rf "$unpacked"' EXIT
platform=$(go env GOOS)_$(go env GOARCH)
tar -xzf dist/sshmcp_*_"$platform".tar.gz -C "$unpacked"
if has dpkg-deb; then dpkg-deb --extract dist/sshmcp_*_"$platform".deb "$unpacked/deb"; fi
cd "$unpacked"
for binary in ./sshmcp deb/usr/bin/sshmcp; do
	[ -e "$binary" ] || continue
	"$binary" --version
	"$binary" demo >demo.log || { cat demo.log; exit 1; }
	tail -n 1 demo.log
done
