package transport

const (
	// requestOverheadBytes and fieldBytes estimate what a parsed request adds to its frame.
	requestOverheadBytes = 256
	fieldBytes           = 32
	// growth is how many times larger than what has arrived a frame's buffer may be.
	growth = 4
)

// reader is the state of a connection's read goroutine.
type reader struct {
	*Conn
	in          input
	fields      [usualFields]Field // of the current frame
	reserved    load               // of sharedLimits.arriving, for the current frame
	isOverLimit bool               // the current frame holds sharedLimits.overLimit
}

// serve reads the connection until it ends, then tells those who wait on it.
func (c *Conn) serve() {
	r := &reader{Conn: c, in: input{source: c.socket, loans: &c.sharedLimits.bulkBuffers}}
	var err error
	for err == nil {
		err = r.step()
		r.unreserve()
		clear(r.fields[:]) // or they would pin the header
	}
	r.in.giveBack()
	c.end(err)
	c.logEnd()
	c.failCalls()
	c.writers.Wait()
	c.guard(func() { c.handler.Closed(c) })
}

// step reads one frame and passes it on. The connection's own limits are awaited
// before the frame and the shared one after it, so that a peer that stalls,
// in either direction, never holds any of sharedLimits.inFlight.
func (r *reader) step() error {
	if err := r.awaitRoom(); err != nil {
		return err
	}
	request := &Request{Conn: r.Conn}
	if err := r.readFrame(request); err != nil {
		return err
	}
	r.activeAt.Store(r.sharedLimits.clock.Load())
	if request.isResponse() {
		r.complete(&request.Command)
		return nil
	}
	admitted, err := r.admit(request)
	if admitted && !r.guard(func() { r.handler.Handle(request) }) {
		request.Drop()
	}
	return err
}

func (r *reader) readFrame(request *Request) error {
	word, err := r.in.word()
	if err != nil {
		return err
	}
	length, err := frameLength(word, r.sharedLimits.MaxFrameBytes)
	if err != nil {
		return err
	}
	if word, err = r.in.word(); err != nil {
		return err
	}
	encoding, headerBytes, err := headerLength(word, length)
	if err != nil {
		return err
	}
	header, err := r.readBytes(headerBytes)
	if err != nil {
		return err
	}
	request.Fields = r.fields[:0]
	if err := parseHeader(&request.Command, encoding, header); err != nil {
		return err
	}
	request.encoding = encoding
	request.cost = load{1, length + requestOverheadBytes + fieldBytes*len(request.Fields)}
	bodyBytes := length - 4 - headerBytes
	if lends := r.sharedLimits.Lends; request.isResponse() || lends == nil || !lends(request.Code) {
		request.Fields = keepFields(request.Fields)
	} else if bodyBytes <= len(r.in.unread) {
		request.Body, r.in.unread = r.in.unread[:bodyBytes:bodyBytes], r.in.unread[bodyBytes:]
		return nil
	}
	request.Body, err = r.readBytes(bodyBytes)
	return err
}

// readBytes returns the next n bytes in an allocation of their own. It grows
// with what arrives, so announcing a length reserves next to nothing.
func (r *reader) readBytes(n int) ([]byte, error) {
	var b []byte
	for len(b) < n {
		size, arrived := n, len(b)+len(r.in.unread)
		for size > smallBytes && size/growth > arrived {
			size /= growth
		}
		if size > smallBytes {
			if err := r.reserve(load{bytes: size - len(b)}); err != nil {
				return nil, err
			}
		}
		grown := make([]byte, size)
		if err := r.receive(grown[copy(grown, b):]); err != nil {
			return nil, err
		}
		b = grown
	}
	return b, nil
}

// receive fills p, timing the peer if the frame holds shared memory.
func (r *reader) receive(p []byte) error {
	if r.reserved.bytes == 0 {
		return r.in.fill(p)
	}
	defer r.readingSince.Store(0)
	for len(p) > 0 {
		n := min(len(p), progressBytes)
		r.readingSince.Store(r.sharedLimits.clock.Load())
		if err := r.in.fill(p[:n]); err != nil {
			return err
		}
		p = p[n:]
	}
	return nil
}

func (r *reader) reserve(cost load) error {
	if r.isOverLimit {
		r.sharedLimits.arriving.force(cost)
	} else if err := r.take(&r.sharedLimits.arriving, cost, r.sharedLimits.overLimit); err != nil {
		return err
	}
	r.reserved = r.reserved.plus(cost)
	return nil
}

func (r *reader) unreserve() {
	r.sharedLimits.arriving.release(r.reserved)
	r.reserved = load{}
	if r.isOverLimit {
		<-r.sharedLimits.overLimit
		r.isOverLimit = false
	}
}

// take waits until b grants cost, or until it wins overLimit, which may be nil.
func (r *reader) take(b *budget, cost load, overLimit chan<- struct{}) error {
	if b.try(cost, 1) {
		return nil
	}
	t := b.enqueue(cost)
	for !r.owesResponse() || !b.try(cost, callHeadroom) {
		select {
		case <-t.granted:
			return nil
		case <-r.wake:
		case overLimit <- struct{}{}:
			r.isOverLimit = true
			b.force(cost)
			b.withdraw(t)
			return nil
		case <-r.done:
			b.withdraw(t)
			return ErrClosed
		}
	}
	b.withdraw(t)
	return nil
}

// awaitRoom waits until the connection is within its own limits.
func (r *reader) awaitRoom() error {
	for !r.ended() {
		if r.hasRoom() {
			return nil
		}
		select {
		case <-r.wake:
		case <-r.done:
		}
	}
	return ErrClosed
}

func (c *Conn) hasRoom() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.draining {
		return true // what is read now is discarded
	}
	headroom := 1
	if len(c.calls) > 0 {
		headroom = callHeadroom
	}
	limits := c.sharedLimits
	backlog := load{len(c.lazy), c.unsent}
	return c.inFlight.under(load{limits.MaxConnRequests, limits.MaxConnBytes}, headroom) &&
		backlog.under(load{backlogReplies, limits.backlogBytes}, headroom) &&
		(c.unsent == 0 || !limits.outputStrained())
}

// admit charges a request to the budgets, unless the connection takes no more.
// One small request from a quiet connection never waits, so that route queries
// and heartbeats get through a flood of sends.
func (r *reader) admit(request *Request) (bool, error) {
	shared := &r.sharedLimits.inFlight
	if !shared.try(request.cost, 1) {
		if request.cost.bytes <= smallBytes && r.quiet() {
			shared.force(request.cost)
		} else if err := r.take(shared, request.cost, nil); err != nil {
			return false, err
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.draining || r.ended() {
		shared.release(request.cost)
		return false, nil
	}
	request.sharedCost = request.cost
	r.inFlight = r.inFlight.plus(request.cost)
	r.encoding = request.encoding
	return true, nil
}

func (c *Conn) quiet() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.inFlight.requests == 0
}
