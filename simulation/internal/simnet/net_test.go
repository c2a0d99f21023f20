package simnet

import (
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

var a, b = netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2")

const port = "192.0.2.2:1"

type pair struct {
	*Net
	client, server *Process
	near, far      net.Conn
}

func simulate(t *testing.T, test func(*testing.T, pair)) {
	synctest.Test(t, func(t *testing.T) {
		p := pair{Net: New(rand.New(rand.NewPCG(1, 2)), time.Millisecond)}
		p.client, p.server = p.Start(a), p.Start(b)
		l, err := p.server.Listen(port)
		require.NoError(t, err)
		p.near, err = p.client.Dial(t.Context(), port)
		require.NoError(t, err)
		p.far, err = l.Accept()
		require.NoError(t, err)
		test(t, p)
	})
}

func readWithin(c net.Conn, d time.Duration) error {
	_ = c.SetReadDeadline(time.Now().Add(d))
	_, err := c.Read(make([]byte, 1))
	return err
}

func everywhere(_, _ netip.Addr) bool { return true }

func TestStreamKeepsItsOrderThroughLossDelayAndAFullWindow(t *testing.T) {
	simulate(t, func(t *testing.T, p pair) {
		p.Disturb(Fault{Hits: everywhere, Loss: 0.3, Delay: time.Second})
		sent := make([]byte, 3*windowBytes)
		_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
		go func() {
			for at := 0; at < len(sent); at += 1 << 10 {
				_, _ = p.near.Write(sent[at : at+1<<10])
			}
			_ = p.near.Close()
		}()
		got, err := io.ReadAll(p.far)
		require.NoError(t, err)
		require.Equal(t, sent, got)
	})
}

func TestCutHoldsOneDirectionUntilHealed(t *testing.T) {
	simulate(t, func(t *testing.T, p pair) {
		_, _ = p.near.Write([]byte("x"))
		heal := p.Disturb(Fault{Hits: func(from, _ netip.Addr) bool { return from == a }, Cut: true})
		_, _ = p.far.Write([]byte("y"))
		require.NoError(t, readWithin(p.near, time.Second))
		require.ErrorIs(t, readWithin(p.far, time.Minute), os.ErrDeadlineExceeded)
		heal()
		require.NoError(t, readWithin(p.far, 5*time.Second))
	})
}

func TestKillClosesAndRefuses(t *testing.T) {
	simulate(t, func(t *testing.T, p pair) {
		p.server.Kill()
		require.ErrorIs(t, readWithin(p.near, time.Second), io.EOF)
		_, err := p.client.Dial(t.Context(), port)
		require.ErrorIs(t, err, syscall.ECONNREFUSED)
	})
}

func TestPowerCutIsSilentUntilTheHostIsBack(t *testing.T) {
	simulate(t, func(t *testing.T, p pair) {
		_, _ = p.far.Write([]byte("on its way"))
		p.server.CutPower()
		require.ErrorIs(t, readWithin(p.near, time.Minute), os.ErrDeadlineExceeded)
		p.Start(b)
		require.ErrorIs(t, readWithin(p.near, keepAlive+time.Second), syscall.ECONNRESET)
	})
}

func TestResetLosesWhatIsOnItsWay(t *testing.T) {
	simulate(t, func(t *testing.T, p pair) {
		_, _ = p.near.Write([]byte("x"))
		p.Reset(everywhere, 1)
		require.ErrorIs(t, readWithin(p.far, time.Second), syscall.ECONNRESET)
		require.ErrorIs(t, readWithin(p.near, time.Second), syscall.ECONNRESET)
	})
}

func TestPowerCutLeavesNoHoleInAStream(t *testing.T) {
	simulate(t, func(t *testing.T, p pair) {
		heal := p.Disturb(Fault{Hits: everywhere, Loss: 1})
		_, _ = p.far.Write([]byte("late"))
		heal()
		_, _ = p.far.Write([]byte("prompt"))
		time.Sleep(time.Second)
		p.server.CutPower()
		require.ErrorIs(t, readWithin(p.near, time.Minute), os.ErrDeadlineExceeded)
	})
}
