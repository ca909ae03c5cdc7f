#!/bin/sh
# Runs 10,000 mixed operations against real servers on loopback while 200 faults
# strike, and checks every reply. It needs root. For the flags, pass -help.
set -eu
cd "$(dirname "$0")/.."
. scripts/install.sh

debian ssh:openssh-client sshd:openssh-server dropbear:dropbear-bin
go run ./integration/soak "$@"
