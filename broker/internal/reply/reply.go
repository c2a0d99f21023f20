// Package reply hands the answer of a request-reply exchange to the client that asked, on whichever
// node it is connected. A reply is not stored, so it needs no leader.
package reply

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/internal/loop"
	"github.com/raftmq/raftmq/internal/record"
)

const (
	propRequester = "REPLY_TO_CLIENT"
	propPushTime  = "PUSH_REPLY_TIME"
	relayService  = "reply/1"
	// attemptTimeout leaves time for a second node within the 3 s that a responder waits.
	attemptTimeout = 1400 * time.Millisecond
	// firstHeartbeat covers the second for which a new Go producer sends requests unannounced.
	firstHeartbeat = 1500 * time.Millisecond
)

// Receiver is a session that can take a reply.
type Receiver interface {
	PushReply(ctx context.Context, reply *record.Message) error
}

// Serve makes c take the replies that other nodes relay.
func Serve(c *core.Core) {
	c.Network.Handle(relayService, func(ctx context.Context, _ string, request []byte) ([]byte, error) {
		return nil, pushLocally(ctx, c, request)
	})
}

// delivery is a reply on its way to the node of a registration.
type delivery struct {
	registration fsm.Registration
	record       []byte
}

func (d *delivery) Fields(c *codec.Coder) {
	d.registration.Fields(c)
	codec.Bytes(c, &d.record)
}

// Deliver returns once the requester has confirmed the reply.
func Deliver(ctx context.Context, c *core.Core, reply *record.Message) error {
	client := reply.Properties.Get(propRequester)
	if core.CheckClientID(client) != nil {
		return core.Failed.Errorf("a reply needs the property %s of its request; build it with the client's helper", propRequester)
	}
	reply.Properties = reply.Properties.With(propPushTime, strconv.FormatInt(c.Clock.Now().UnixMilli(), 10))
	if err := errors.Join(core.CheckTopicName(reply.Topic), c.CheckBodySize(len(reply.Body))); err != nil {
		return err
	}
	if err := reply.Properties.Check(); err != nil {
		return core.IllegalMessage.Errorf("%w", err)
	}
	encoded := record.Append(nil, reply)
	if tryEachNode(ctx, c, client, encoded) == nil {
		return nil
	}
	// The requester may have only just connected, or moved.
	if err := awaitRegistration(ctx, c, client); err != nil {
		return err
	}
	if err := tryEachNode(ctx, c, client, encoded); err != nil {
		return core.Failed.Errorf("the reply did not reach client %q: %w", client, err)
	}
	return nil
}

// awaitRegistration brings the members up to date, and gives a client that is none of them time to become one.
func awaitRegistration(ctx context.Context, c *core.Core, client string) error {
	metadata := c.Metadata
	if err := metadata.Refresh(ctx); err != nil {
		return err
	}
	for began := time.Now(); len(metadata.Tables().ProducerRegistrations(client)) == 0 && time.Since(began) < firstHeartbeat; {
		if loop.Sleep(ctx, 50*time.Millisecond) != nil {
			return ctx.Err()
		}
	}
	return nil
}

var errNotConnected = errors.New("it is not connected as a producer")

// tryEachNode starts with this one. A requester ignores a second copy, so trying again is safe.
func tryEachNode(ctx context.Context, c *core.Core, client string, encoded []byte) error {
	registrations := c.Metadata.Tables().ProducerRegistrations(client)
	if own := slices.IndexFunc(registrations, func(registration fsm.Registration) bool { return registration.Node == c.NodeName }); own > 0 {
		registrations[0], registrations[own] = registrations[own], registrations[0]
	}
	err := errNotConnected
	for _, registration := range registrations {
		attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
		_, err = c.Network.Call(attempt, registration.Node, relayService, codec.Append(nil, &delivery{registration, encoded}))
		if cancel(); err == nil {
			break
		}
	}
	return err
}

func pushLocally(ctx context.Context, c *core.Core, request []byte) error {
	var d delivery
	if err := codec.Decode(request, &d); err != nil {
		return err
	}
	reply, _, err := record.Cut(d.record)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	err = errNotConnected
	if c.Tell(d.registration.ClientGroup, d.registration.Client, func(session core.Session) bool {
		if receiver, ok := session.(Receiver); ok {
			err = receiver.PushReply(ctx, new(reply.Message()))
		}
		return err == nil
	}) {
		return nil
	}
	return err
}
