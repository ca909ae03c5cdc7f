#!/bin/sh
# Runs every linter, after installing those that are missing.
set -eu
cd "$(dirname "$0")/.."
. scripts/install.sh

debian shellcheck
go_tool golangci-lint 2.12.2 github.com/golangci/golangci-lint/v2/cmd/golangci-lint

status=0
check() {
	echo "== $*"
	"$@" || status=1
}

check go vet ./...
check golangci-lint run
# shellcheck disable=SC2046 # a list of plain names
check shellcheck --external-sources $(git ls-files --cached --others --exclude-standard '*.sh' .ci/run)
if [ -d .github/workflows ]; then
	go_tool actionlint 1.7.12 github.com/rhysd/actionlint/cmd/actionlint
	check actionlint
fi
if [ -f package.json ]; then
	conda node nodejs=24 || debian node:nodejs npm
	check npm ci --no-audit --no-fund
	check npm run --silent lint
fi
exit $status
