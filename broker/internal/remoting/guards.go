package remoting

import (
	"cmp"
	"fmt"
	"time"

	"github.com/raftmq/raftmq/broker/internal/access"
	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/settings"
	"github.com/raftmq/raftmq/transport"
)

// denialLogInterval spaces out the log lines about denied requests.
const denialLogInterval = 10 * time.Second

// A guard refuses a call that its caller has no right to. It must not block.
type guard func(*call) error

func (b *Server) identify(c *call) access.Caller {
	// A signature costs a pass over the body, so it is ignored where it can decide nothing.
	trusted := c.Code == protocol.CallAPI || c.Code == protocol.UpdateBrokerConfig || c.Code >= protocol.CreateUser && c.Code <= protocol.ListACLs
	if b.Access.Enforced() || trusted && len(c.Body) < 1<<20 {
		return c.signIn()
	}
	return b.Access.Anonymous(c.conn.RemoteAddr())
}

func (c *call) signIn() access.Caller {
	return c.broker.Access.SignIn(c.conn.RemoteAddr(), c.Fields.Get(transport.UserField), func(password string) bool {
		return transport.SignedWith(&c.Command, password)
	})
}

// guardAgain refuses a call that has waited while access control came on, if it would be refused now.
func (c *call) guardAgain() error {
	if !c.caller.Unchecked() || !c.broker.Access.Enforced() {
		return nil
	}
	c.caller = c.signIn()
	return c.handler.guard(c)
}

func (c *call) deny(err error) {
	last := &c.broker.lastDenial
	if before := last.Load(); time.Since(time.Unix(0, before)) >= denialLogInterval && last.CompareAndSwap(before, time.Now().UnixNano()) {
		c.broker.Core.Logger.Warn("denied a request; more are counted, not logged, for a while",
			"request", c.handler.name, "from", c.conn.RemoteAddr(), "reason", err)
	}
	c.answer(nil, core.Unchanged(err))
}

func anyUser(c *call) error { return c.caller.Known() }

// unlessOpen guards a lookup at the name server, which some clients cannot sign.
func unlessOpen(closed guard) guard {
	return func(c *call) error {
		err := closed(c)
		if err == nil || c.broker.Core.Settings().OpenRoutes {
			return nil
		}
		return fmt.Errorf("%w; if this client cannot sign lookups of routes and topics, open them with `raftmq config set %s true`", err, settings.OpenRoutes.Name)
	}
}

// byHandler marks a request whose topics or groups are known only once its handler has read more.
func byHandler(c *call) error { return c.caller.Known() }

func adminRead(c *call) error { return c.caller.MayAdminister() }

// adminChange also has the outcome logged.
func adminChange(c *call) error {
	err := c.caller.MayAdminister()
	c.audited = err == nil
	return err
}

func usersRead(c *call) error { return c.caller.Trusted() }

func trustedChange(c *call) error { return cmp.Or(adminChange(c), usersRead(c)) }

func publishes(topicField string) guard {
	return func(c *call) error { return c.caller.MayUseTopic(c.Fields.Get(topicField), fsm.Publish) }
}

func subscribes(c *call) error { return c.caller.MayUseTopic(c.Fields.Get("topic"), fsm.Subscribe) }

// usesTopic admits either right, or any administrator, to requests that show only settings and offsets.
func usesTopic(c *call) error {
	if c.caller.User.Admin || publishes("topic")(c) == nil {
		return nil
	}
	return subscribes(c)
}

func inGroup(groupField string) guard {
	return func(c *call) error { return c.caller.MayUseGroup(c.Fields.Get(groupField)) }
}

func consumes(c *call) error {
	return c.mayConsume(c.Fields.Get("consumerGroup"), c.Fields.Get("topic"))
}

func (c *call) mayConsume(consumerGroup, topic string) error {
	return cmp.Or(c.caller.MayUseGroup(consumerGroup), c.caller.MayUseTopic(topic, fsm.Subscribe))
}
