package remoting

import (
	"fmt"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/transport"
)

// vipPortOffset leads from a group's port to its twin, which the dashboard and old clients use.
const vipPortOffset = -2

// port is the transport.Handler of one name server's or group's port.
type port struct {
	broker   *Server
	requests requestTable
	listener int
	group    *core.Group // nil on a name server's port
}

// Open implements service.FrontEnd.
func (b *Server) Open() error {
	for i, listener := range b.Routes.Listeners {
		p := &port{broker: b, requests: b.nameServerRequests, listener: i}
		if err := p.listen(listener.Bind.Address(listener.Bind.NameServerPort)); err != nil {
			return fmt.Errorf("open the name server's port: %w; stop what uses it, or set --namesrv-port", err)
		}
	}
	return nil
}

// OpenGroup implements service.FrontEnd.
func (b *Server) OpenGroup(g *core.Group) error {
	for i, listener := range b.Routes.Listeners {
		p := &port{broker: b, requests: b.brokerRequests, listener: i, group: g}
		for _, offset := range []int{0, vipPortOffset} {
			if err := p.listen(listener.Bind.Address(listener.Bind.GroupPort(g.Index()) + offset)); err != nil {
				return fmt.Errorf("open a port of %s: %w; stop what uses it, or set --broker-port", g.Name(), err)
			}
		}
	}
	return nil
}

func (p *port) listen(address string) error {
	listener, err := p.broker.config.Network.Listen(address)
	if err != nil {
		return err
	}
	if p.broker.config.TLS != nil {
		listener = transport.OfferTLS(listener, p.broker.config.TLS)
	}
	go func() {
		if err := p.broker.transport.Serve(listener, p); err != nil {
			p.broker.Core.Logger.Error("a client port closed", "address", address, "error", err)
		}
	}()
	return nil
}
