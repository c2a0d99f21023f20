package core

import "github.com/raftmq/raftmq/internal/settings"

// Settings are the cluster's settings at one moment. They never change.
type Settings struct {
	settings.Values
	// Version rises with each change. It is 0 until the cluster has stored its settings.
	Version int64
}

// Settings returns the settings in force. Read them at each use, since they change while a node runs.
func (c *Core) Settings() *Settings { return c.settings.Load() }

// SetSettings puts settings in force on this node.
func (c *Core) SetSettings(s Settings) { c.settings.Store(&s) }
