#!/bin/sh
# Runs every test with the race detector, after installing what they need.
# Arguments go to "go test". Servers with private accounts need root; without it
# their tests are skipped by name, and under CI=true a skip fails.
set -eu
cd "$(dirname "$0")/.."
. scripts/install.sh

debian gcc ssh:openssh-client sshd:openssh-server dropbear:dropbear-bin busybox zsh fish tcsh rsync sudo \
	chromium ps:procps vi:vim-tiny less git venv:python3-venv
# The conformance suite needs a newer Node than Debian's.
conda node nodejs=24 || debian node:nodejs npm
if has npm; then npm ci --no-audit --no-fund >&2; fi

log=$(mktemp)
trap 'rm -f "$log"' EXIT

# Prints go test -v without the tests that passed, so that skips keep their reasons.
without_passes() {
	awk '
		/^=== / { test = $3; next }
		/^ *--- (FAIL|SKIP)/ { print; printf "%s", said[$3] }
		/^ *--- / { delete said[$3]; test = ""; next }
		/^    / && test != "" { said[test] = said[test] $0 "\n"; next }
		/^PASS$|no test files/ { next }
		{ print; fflush() }'
}

# The tests mostly wait, so more of them run at once than there are cores.
run() {
	{ go test -v -race -count=1 -parallel 6 -timeout 15m "$@" 2>&1 || echo failed >>"$log"; } | without_passes
}

run ./... "$@"
echo "Again, with OpenSSH dialling:"
export TEST_VIA_OPENSSH=1
run ./integration -run '^Test(Exec|Session|Task|File|Transfer)' "$@"
[ ! -s "$log" ]
