package server

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

// reloadInterval is how old the certificate in use may be, compared with its files.
const reloadInterval = time.Second

// certificate follows its two files. While they do not make a pair, as during a renewal, the last good one stays.
type certificate struct {
	log *slog.Logger

	mu                sync.Mutex
	certFile, keyFile string
	current           *tls.Certificate
	loaded            time.Time
	failing           bool
}

// follow moves on to two files, if they make a pair now.
func (c *certificate) follow(certFile, keyFile string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.load(certFile, keyFile)
}

func (c *certificate) load(certFile, keyFile string) error {
	c.loaded = time.Now()
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return fmt.Errorf("--tls-cert %s and --tls-key %s must be a certificate and its key, as plain PEM text: %w", certFile, keyFile, err)
	}
	if c.current == nil || !c.current.Leaf.Equal(pair.Leaf) {
		c.log.Info("loaded a certificate", "subject", pair.Leaf.Subject.String(), "expires", pair.Leaf.NotAfter)
	}
	c.current, c.certFile, c.keyFile = &pair, certFile, keyFile
	return nil
}

func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.loaded) >= reloadInterval {
		err := c.load(c.certFile, c.keyFile)
		if err != nil && !c.failing {
			c.log.Warn("keeping the old certificate", "error", err)
		}
		c.failing = err != nil
	}
	return c.current, nil
}
