// Package security has a process of its own, since the Go client turns TLS on for all clients in one.
package security

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestGoClientOnASecuredClusterGetsItsDeadLettersRedriven(t *testing.T) {
	t.Parallel()
	keys := harness.NewKeys(t)
	c := harness.Start(t, harness.Options{Flags: keys.Secured(append([]string{"--topics", "orders,other,%RETRY%billing:1"}, harness.QuickTimers...)...)})
	n := c.Nodes[0]
	user := keys.CreateUser(c, "shop", "--topic", "orders=pub,sub", "--group", "billing")
	credentials := primitive.Credentials{AccessKey: "shop", SecretKey: user.Password, SecurityToken: "unsigned"}

	p := goclient.Producer(t, c.NameServers(), producer.WithCredentials(credentials), producer.WithTls(true), goclient.Patient)
	_, err := p.SendSync(t.Context(), goclient.Message("other", "", "refused"))
	require.ErrorContains(t, err, `lacks the right pub on topic "other"`)
	var mended atomic.Bool
	var accepted atomic.Int32
	goclient.Consume(t, c.NameServers(), goclient.Subscription{Group: "billing", Topic: "orders", Handle: func(_ context.Context, m *primitive.MessageExt) consumer.ConsumeResult {
		if !mended.Load() || m.Topic != "orders" {
			return consumer.ConsumeRetryLater
		}
		accepted.Add(1)
		return consumer.ConsumeSuccess
	}}, consumer.WithCredentials(credentials), consumer.WithTls(true), consumer.WithMaxReconsumeTimes(1))
	goclient.SendAll(t, p, "orders", "", goclient.Numbered("order", 5))
	harness.Eventually(t, "dead letters", func() error {
		if output := keys.Must(n, "dlq", "list", "billing"); !strings.Contains(output, "5 dead letters in all") {
			return errors.New(output)
		}
		return nil
	})
	mended.Store(true)
	require.Equal(t, "Redrove 5 dead letters; 0 still waiting.\n", keys.Must(n, "dlq", "redrive", "billing"))
	harness.Eventually(t, "the redriven messages", func() error {
		if count := accepted.Load(); count != 5 {
			return fmt.Errorf("%d have come", count)
		}
		return nil
	})
	n.AwaitLog(`action="POST /api/v1/consumer-groups/billing/redrive .*count.*5}" user=cluster`)
	for _, n := range c.Nodes {
		require.NotContains(t, n.Log(), user.Password)
		require.NotContains(t, n.Log(), harness.Secret)
	}
}

func TestTLSIsOfferedOrEnforcedAndItsCertificateReloaded(t *testing.T) {
	t.Parallel()
	keys := harness.NewKeys(t)
	n := harness.Start(t, harness.Options{Nodes: 1, Flags: keys.Secured()}).Nodes[0]
	trusting := func() *tls.Config {
		text, err := os.ReadFile(keys.Certificate)
		config := &tls.Config{RootCAs: x509.NewCertPool()}
		require.True(t, err == nil && config.RootCAs.AppendCertsFromPEM(text))
		return config
	}
	metrics := func(scheme string) string {
		browser := http.Client{Transport: &http.Transport{TLSClientConfig: trusting(), DisableKeepAlives: true}}
		response, err := browser.Get(fmt.Sprintf("%s://cluster:%s@%s/metrics", scheme, harness.Secret, n.HTTPAddr()))
		require.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return string(body)
	}
	route := harness.Request(protocol.GetClusterInfo, nil, nil)
	transport.Sign(route, protocol.ClusterUser, harness.Secret)
	require.Contains(t, n.NameServer().Ask(route).Remark, "only TLS")
	require.Contains(t, metrics("http"), "only TLS")
	require.Contains(t, metrics("https"), `raftmq_fsync_seconds_bucket{group="broker-a"`)

	handshake := func() error {
		conn, err := tls.Dial("tcp", n.BrokerAddr(0), trusting())
		if err != nil {
			return err
		}
		return conn.Close()
	}
	require.NoError(t, os.WriteFile(keys.Key, []byte("half written"), 0o600))
	harness.Eventually(t, "a failed reload", func() error {
		if require.NoError(t, handshake()); !strings.Contains(n.Log(), "keeping the old certificate") {
			return errors.New("none yet")
		}
		return nil
	})
	keys.Renew(t, "second")
	harness.Eventually(t, "the new certificate", handshake)

	n.Stop()
	n.Flags = append(n.Flags, "--tls-mode", "permissive")
	n.Start()
	n.NameServer().Do(route)
	require.Contains(t, metrics("http"), "raftmq_")
	keys.Must(n, "status")
}
