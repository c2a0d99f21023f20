package harness

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/api"
)

// Secret is the cluster secret of a Secured cluster.
const Secret = "the-secret-of-a-test"

// Keys are the files that secure a cluster.
type Keys struct{ Secret, Certificate, Key string }

// NewKeys makes them in a temporary folder.
func NewKeys(t testing.TB) Keys {
	dir := t.TempDir()
	k := Keys{filepath.Join(dir, "secret"), filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")}
	require.NoError(t, os.WriteFile(k.Secret, []byte(Secret), 0o600))
	k.Renew(t, "first")
	return k
}

// Renew writes a self-signed certificate for 127.0.0.1, under a common name.
func (k Keys) Renew(t testing.TB, name string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(24 * time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	require.NoError(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(k.Certificate, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o600))
	require.NoError(t, os.WriteFile(k.Key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
}

// Secured returns the flags of a node that enforces access control and TLS, followed by more.
func (k Keys) Secured(more ...string) []string {
	return append([]string{"--acl", "--secret-file", k.Secret, "--tls-cert", k.Certificate, "--tls-key", k.Key, "--tls-mode", "enforced"}, more...)
}

// CreateUser runs `raftmq user create`, and returns once every node of such a cluster has the user.
func (k Keys) CreateUser(c *Cluster, name string, flags ...string) (user api.User) {
	c.t.Helper()
	require.NoError(c.t, json.Unmarshal([]byte(k.Must(c.Nodes[0], append([]string{"user", "create", name, "--json"}, flags...)...)), &user))
	for _, n := range c.Nodes[1:] {
		k.Must(n, "user", "list") // which waits until that node has caught up
	}
	return user
}

// Must runs a client command against such a node as its administrator, and requires success.
func (k Keys) Must(n *Node, args ...string) string {
	n.t.Helper()
	output, err := CLI(n.t, append(args, "-n", n.NameServerAddr(), "--secret-file", k.Secret, "--tls-ca", k.Certificate, "--timeout", "1m")...)
	require.NoError(n.t, err, output)
	return output
}
