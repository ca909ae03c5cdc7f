package dial

import (
	"context"
	"errors"
	"net"

	"golang.org/x/crypto/ssh"

	"github.com/sshmcp/sshmcp/sshpool/hosts"
)

// OpenSSH for Windows has no ControlMaster, so there is never one to join.

func joinLiveMaster(context.Context, *hosts.Host) *Client { return nil }

func (*muxConn) parting(conn net.Conn) net.Conn { return conn }

func (*muxConn) forward([]byte) (ssh.Channel, <-chan *ssh.Request, error) {
	return nil, nil, errors.ErrUnsupported
}
