//go:build !linux

package harness

import (
	"errors"
	"net"
)

func farSocket(net.Conn) (string, error) { return "", errors.ErrUnsupported }

func holdsSocket(int, string) bool { return false }
