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
	certFile, keyFile string
	log               *slog.Logger

	mu      sync.Mutex
	current *tls.Certificate
	loaded  time.Time
	failing bool
}

// newTLSConfig returns nil if no certificate is given.
func newTLSConfig(certFile, keyFile string, log *slog.Logger) (*tls.Config, error) {
	if certFile == "" {
		return nil, nil
	}
	c := &certificate{certFile: certFile, keyFile: keyFile, log: log}
	return &tls.Config{GetCertificate: c.get}, c.load()
}

func (c *certificate) load() error {
	c.loaded = time.Now()
	pair, err := tls.LoadX509KeyPair(c.certFile, c.keyFile)
	if err != nil {
		return fmt.Errorf("--tls-cert %s and --tls-key %s must be a certificate and its key, as plain PEM text: %w", c.certFile, c.keyFile, err)
	}
	if c.current == nil || !c.current.Leaf.Equal(pair.Leaf) {
		c.log.Info("loaded a certificate", "subject", pair.Leaf.Subject.String(), "expires", pair.Leaf.NotAfter)
	}
	c.current = &pair
	return nil
}

func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.loaded) >= reloadInterval {
		err := c.load()
		if err != nil && !c.failing {
			c.log.Warn("keeping the old certificate", "error", err)
		}
		c.failing = err != nil
	}
	return c.current, nil
}
