// Package wire is what the tests and their drivers say to each other: one JSON value on each line of a driver's
// input and output. A driver serves requests side by side.
//
// It reads ENDPOINT, and ACCESS_KEY, SECRET_KEY and TLS if they are set. Without TLS each client does as it does by default.
package wire

import "time"

// Request names a client, which "produce", "subscribe" or "listen" starts and "close" ends.
type Request struct {
	Number int    `json:"number"`
	Op     string `json:"op"`
	Client string `json:"client"`

	// "subscribe" starts a simple consumer, and "listen" a push consumer.
	Group  string `json:"group"`
	Filter string `json:"filter"`
	SQL    bool   `json:"sql"`

	// Message is for "send". "ack" and "postpone" use its Ref, and the others its Topic.
	Message
	// DeliverAt is in Unix ms, and a whole second.
	DeliverAt int64 `json:"deliverAt"`
	// Transaction is "", "commit", "rollback", or "leave" for no verdict.
	Transaction string `json:"transaction"`
	// Handle is for "recall".
	Handle string `json:"handle"`
	// Invisible is for "receive" and "postpone", in whole seconds.
	Invisible int `json:"invisible"`
}

// Properties that tell a driver what to do with a message.
const (
	// Failures is how often a listener fails before it succeeds.
	Failures = "failures"
	// Sleep is how many seconds a listener takes.
	Sleep = "sleep"
	// Verdict is what a producer says when it is asked about the transaction: "commit" or "rollback".
	Verdict = "verdict"
)

// Message is one that is sent or delivered.
type Message struct {
	Topic        string            `json:"topic"`
	Body         string            `json:"body"`
	Tag          string            `json:"tag"`
	Keys         []string          `json:"keys,omitempty"`
	Properties   map[string]string `json:"properties,omitempty"`
	MessageGroup string            `json:"messageGroup"`

	ID      string `json:"id"`
	Attempt int    `json:"attempt"`
	// Ref is the driver's number for a delivery to a simple consumer.
	Ref int `json:"ref"`
	// Seen is when the test heard of the delivery.
	Seen time.Time `json:"-"`
}

// Answer has the Number of its request, or 0 for a call of a push consumer's listener.
type Answer struct {
	Number   int       `json:"number"`
	Client   string    `json:"client"`
	Error    string    `json:"error"`
	ID       string    `json:"id"`
	Handle   string    `json:"handle"`
	Messages []Message `json:"messages"`
}
