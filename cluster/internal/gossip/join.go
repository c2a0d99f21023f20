package gossip

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	firstRetry    = 50 * time.Millisecond
	slowestRetry  = time.Second
	lookupTimeout = 2 * time.Second
)

// ErrForeign reports an address at which another cluster answers.
var ErrForeign = errors.New("it belongs to another cluster")

var errSecret = errors.New("its secret differs from this node's, or only one of the two has a secret")

// Contact is the outcome of the latest attempt at one entry of the join list.
type Contact struct {
	Address string
	Tried   bool
	Err     error
}

// Contacts returns a Contact for each entry of the join list.
func (g *Gossip) Contacts() []Contact {
	g.mu.Lock()
	defer g.mu.Unlock()
	contacts := make([]Contact, len(g.config.Join))
	for i, address := range g.config.Join {
		contacts[i] = g.contacts[address]
		contacts[i].Address = address
	}
	return contacts
}

// Seek names the nodes that are missing. While there are any, the join list and their last addresses
// are tried again and again: memberlist itself gives up on the far side of a long partition.
func (g *Gossip) Seek(missing []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.seeking = len(missing) > 0
	maps.DeleteFunc(g.lastSeen, func(name, _ string) bool { return !g.isAlive(name) && !slices.Contains(missing, name) })
}

func (g *Gossip) isAlive(name string) bool {
	for _, m := range g.alive {
		if m.Name == name {
			return true
		}
	}
	return false
}

func (g *Gossip) targets() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.seeking {
		return nil
	}
	targets := slices.Clone(g.config.Join)
	for name, address := range g.lastSeen {
		if !g.isAlive(name) {
			targets = append(targets, address)
		}
	}
	return targets
}

// keepJoining tries each target on its own, so that a silent one delays no other.
// An attempt cannot be interrupted, so it may outlast Close by streamTimeout.
func (g *Gossip) keepJoining(ctx context.Context) {
	defer close(g.stopped)
	var trying sync.Map
	for pause := firstRetry; ; pause = min(pause*3/2, slowestRetry) {
		for _, target := range g.targets() {
			if _, busy := trying.LoadOrStore(target, true); !busy {
				go func() {
					defer trying.Delete(target)
					g.record(target, g.join(ctx, target))
				}()
			}
		}
		select {
		case <-time.After(pause):
		case <-g.retry:
			pause = firstRetry
		case <-ctx.Done():
			return
		}
	}
}

func (g *Gossip) record(target string, err error) {
	if !slices.Contains(g.config.Join, target) {
		return
	}
	g.mu.Lock()
	before := g.contacts[target]
	g.contacts[target] = Contact{Tried: true, Err: err}
	g.mu.Unlock()
	if !before.Tried || (before.Err == nil) != (err == nil) {
		g.config.OnChange()
	}
}

// join succeeds if any address of target answers. It resolves names itself, because memberlist would without a timeout.
func (g *Gossip) join(ctx context.Context, target string) error {
	host, port, err := net.SplitHostPort(target)
	if err != nil {
		return err
	}
	lookup, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	ips, err := net.DefaultResolver.LookupHost(lookup, host)
	if err != nil {
		return errors.New("the name does not resolve yet")
	}
	for i, ip := range ips {
		ips[i] = net.JoinHostPort(ip, port)
	}
	_, err = g.list.Join(ips)
	return explain(err)
}

// explain recovers the cause of a failed join, which memberlist returns only as a list in text.
func explain(err error) error {
	if err == nil {
		return nil
	}
	text := strings.TrimSpace(err.Error())
	if _, detail, ok := strings.Cut(text, ErrForeign.Error()); ok {
		detail, _, _ = strings.Cut(detail, "\n")
		return fmt.Errorf("%w%s", ErrForeign, detail)
	}
	if strings.Contains(text, "crypt") {
		return errSecret
	}
	return fmt.Errorf("no answer (%s)", text[strings.LastIndex(text, ": ")+len(": "):])
}
