// Package network is the seam through which a node opens its connections.
package network

import (
	"context"
	"net"
)

// Network carries streams between addresses of the form host:port.
type Network interface {
	Listen(address string) (net.Listener, error)
	// Dial's ctx bounds only the connecting.
	Dial(ctx context.Context, address string) (net.Conn, error)
}

// TCP is the operating system's Network.
type TCP struct{}

// Listen implements Network.
func (TCP) Listen(address string) (net.Listener, error) { return net.Listen("tcp", address) }

// Dial implements Network.
func (TCP) Dial(ctx context.Context, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}
