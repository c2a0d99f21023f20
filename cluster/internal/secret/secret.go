// Package secret derives every key that the nodes of a cluster share from their one secret.
package secret

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"math/big"
	"time"
)

// MinBytes is the length of the shortest secret. One recorded gossip packet allows guessing offline.
const MinBytes = 16

// serverName is the name in the one certificate that all nodes present.
const serverName = "peer.raftmq"

// Keys are the keys of one secret. The zero value, for no secret, leaves traffic in the clear.
type Keys struct {
	// Gossip is memberlist's AES-256 key.
	Gossip []byte
	// TLS serves both ends of a peer connection, and trusts only holders of the same secret.
	TLS *tls.Config
}

// Derive returns the keys of secret, or the zero Keys for an empty one.
func Derive(secret string) (Keys, error) {
	if secret == "" {
		return Keys{}, nil
	}
	if len(secret) < MinBytes {
		return Keys{}, fmt.Errorf("the secret has %d bytes and needs at least %d; `openssl rand -hex 32` makes a good one", len(secret), MinBytes)
	}
	const gossipKeyBytes = 32
	material, err := hkdf.Key(sha256.New, []byte(secret), nil, "raftmq cluster keys 1", gossipKeyBytes+ed25519.SeedSize)
	if err != nil {
		return Keys{}, err
	}
	config, err := mutualTLS(ed25519.NewKeyFromSeed(material[gossipKeyBytes:]))
	return Keys{Gossip: material[:gossipKeyBytes], TLS: config}, err
}

// mutualTLS presents and trusts one self-signed certificate, which is the same on every node.
func mutualTLS(key ed25519.PrivateKey) (*tls.Config, error) {
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1),
		DNSNames:     []string{serverName},
		NotBefore:    time.Unix(0, 0),
		NotAfter:     time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC),
		KeyUsage:     x509.KeyUsageDigitalSignature,
		ExtKeyUsage:  []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(leaf)
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}},
		ServerName:             serverName,
		RootCAs:                trusted,
		ClientCAs:              trusted,
		ClientAuth:             tls.RequireAndVerifyClientCert,
		SessionTicketsDisabled: true,
	}, nil
}
