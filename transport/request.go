package transport

import "cmp"

// Response codes that the transport sends by itself.
const (
	codeSystemError  = 1
	codeNotSupported = 3
)

// Request is a received request, whose bytes belong to the handler, unless Options.Lends it. Finish it,
// from any goroutine, with Reply, ReplyLazily or Drop; only the first finish
// counts. None of its methods blocks, and all are safe after the connection has ended.
type Request struct {
	Command
	Conn *Conn

	encoding Encoding
	// Guarded by Conn.mu once the handler has the request.
	cost       load // charged to the connection
	sharedCost load // charged to sharedLimits.inFlight
	finished   bool
}

// Reply sends response with the request's opaque and encoding, or nothing if the
// request is one-way. It neither changes nor keeps response or its Body.
func (r *Request) Reply(response *Command) {
	c := r.Conn
	c.mu.Lock()
	var err error
	if !r.finished && !r.OneWay() && c.err == nil {
		if err = r.enqueueReply(*response); err != nil {
			_ = r.enqueueReply(Command{Code: codeSystemError, Remark: "the response cannot be sent: " + err.Error()})
		}
	}
	r.finish()
	c.mu.Unlock()
	if err != nil {
		c.sharedLimits.Logger.Error("cannot send a response", "remote", c.remote, "request", r.Code, "cause", err.Error())
	}
}

func (r *Request) enqueueReply(response Command) error {
	response.Opaque, response.Flag = r.Opaque, flagResponse
	response.Version = cmp.Or(response.Version, Version)
	return r.Conn.enqueue(&response, r.encoding)
}

// ReplyLazily replies with what build returns. It calls build on the connection's
// write goroutine once there is room for more output, so that a peer that does
// not read pins no large bodies, and never if the connection ends first.
// The builds of one connection run in order, and each result is copied before
// the next starts. If build returns nil the request stays open: park it, or
// finish it later in any way. bodyBytes is about the size of the body, and counts
// as output while it is built, so that many connections cannot all begin at once.
func (r *Request) ReplyLazily(bodyBytes int, build func() *Command) {
	c := r.Conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.finished || c.err != nil {
		r.finish()
		return
	}
	r.releaseShared()
	c.lazy = append(c.lazy, lazyReply{r, bodyBytes, build})
	c.sharedLimits.lazyReplies.Add(1)
	c.startWriter()
}

// Drop finishes the request without a response.
func (r *Request) Drop() {
	r.Conn.mu.Lock()
	defer r.Conn.mu.Unlock()
	r.finish()
}

// Park leaves the request open but stops counting it as in flight, so neither
// the limits nor Shutdown wait for it. The handler must bound what it parks.
func (r *Request) Park() {
	r.Conn.mu.Lock()
	defer r.Conn.mu.Unlock()
	r.release()
}

// finish, release and releaseShared need Conn.mu, and may be repeated.
func (r *Request) finish() {
	r.finished = true
	r.release()
}

func (r *Request) release() {
	r.releaseShared()
	r.Conn.inFlight = r.Conn.inFlight.minus(r.cost)
	r.cost = load{}
	r.Conn.progressed()
}

func (r *Request) releaseShared() {
	r.Conn.sharedLimits.inFlight.release(r.sharedCost)
	r.sharedCost = load{}
}
