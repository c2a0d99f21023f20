package remoting

import (
	"bytes"
	"cmp"
	"net/http"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

// serveAPI also offers the API on the name server's port, so that the command line needs no other address.
func serveAPI(b *Server) {
	b.nameServerRequests.inOrder(protocol.CallAPI, adminRead, func(c *call) { c.inTurn(func() { c.answer(b.callAPI(c)) }) })
}

func (b *Server) callAPI(c *call) (*transport.Command, error) {
	request, err := http.NewRequestWithContext(c.ctx, c.text("method"), c.text("uri"), bytes.NewReader(c.Body))
	if err != nil || c.invalid != nil {
		return nil, cmp.Or(c.invalid, core.Invalid.Errorf("the method or the uri is malformed"))
	}
	answer := &apiAnswer{header: http.Header{}, call: c}
	b.config.API(answer, request, c.caller)
	return &answer.Command, nil
}

// apiAnswer is an http.ResponseWriter that builds a response.
type apiAnswer struct {
	transport.Command
	header http.Header
	call   *call
}

func (a *apiAnswer) Header() http.Header    { return a.header }
func (a *apiAnswer) WriteHeader(status int) { a.Fields.AddInt("status", int64(status)) }

// Write waits for room as a socket would, so that the API goes on counting the answer until then.
func (a *apiAnswer) Write(p []byte) (int, error) {
	if !a.call.awaitOutput(len(a.Body) + len(p)) {
		return 0, transport.ErrClosed
	}
	a.Body = append(a.Body, p...)
	return len(p), nil
}
