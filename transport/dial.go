package transport

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
)

// DialOptions configures a dialled connection.
type DialOptions struct {
	Encoding Encoding
	// TLS, if set, encrypts the connection.
	TLS *tls.Config
	// Connect, if set, makes the connection in place of the system and of TLS.
	Connect func(ctx context.Context, network, address string) (net.Conn, error)
	// OnRequest serves the peer's requests, as Handler.Handle does.
	// Without it they are answered "not supported".
	OnRequest func(*Request)
	// MaxFrameBytes bounds frames in both directions; the default is 16 MiB.
	MaxFrameBytes int
	// Logger hears of bad frames and of panics in callbacks; the default is slog.Default().
	Logger *slog.Logger
}

// Dial connects to a Remoting server; ctx bounds only the connecting. The
// connection has no time-outs and queues whatever it is given, so the caller
// bounds what it keeps in flight.
func Dial(ctx context.Context, addr string, options DialOptions) (*Conn, error) {
	dial := new(net.Dialer).DialContext
	if options.Connect != nil {
		dial = options.Connect
	} else if options.TLS != nil {
		dial = (&tls.Dialer{Config: options.TLS}).DialContext
	}
	socket, err := dial(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	limits := Options{
		Logger:          options.Logger,
		MaxFrameBytes:   options.MaxFrameBytes,
		MaxConnRequests: unlimited,
		MaxConnBytes:    unlimited,
		MaxUnsentBytes:  unlimited,
	}
	c := newConn(socket, newSharedLimits(limits.withDefaults(), unlimited), pushHandler(options.OnRequest))
	c.encoding = options.Encoding
	go c.serve()
	return c, nil
}

type pushHandler func(*Request)

func (h pushHandler) Handle(r *Request) {
	if h == nil {
		r.Reply(&Command{Code: codeNotSupported, Remark: "this client serves no requests"})
		return
	}
	h(r)
}

func (pushHandler) Closed(*Conn) {}
