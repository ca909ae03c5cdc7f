#!/bin/sh
# Measures sshmcp beside OpenSSH and two other SSH MCP servers, all on loopback,
# and prints a Markdown table. For the flags, pass -help.
set -eu
cd "$(dirname "$0")/.."
. scripts/install.sh

debian ssh:openssh-client sshd:openssh-server rsync sudo chromium node:nodejs npm

peers=$tools/peers
if [ ! -f "$peers/installed" ] && has npm; then
	mkdir -p "$peers"
	npm install --prefix "$peers" --no-audit --no-fund ssh-mcp@2.11.0 mcp-ssh-manager@3.8.5 >&2
	touch "$peers/installed"
fi

# An interrupted run would otherwise leave gigabytes behind.
TMPDIR=$(mktemp -d)
export TMPDIR
trap 'rm -rf "$TMPDIR"' EXIT
trap 'exit 130' INT TERM
chmod 755 "$TMPDIR"
# The binary is built as releases are.
CGO_ENABLED=0 go run ./integration/bench -peers "$peers" "$@"
