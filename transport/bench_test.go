package transport

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

func sampleSend(tb testing.TB) Command {
	send, err := parseJSON(javaSend)
	require.NoError(tb, err)
	send.Body = bulkBody[:1024]
	return send
}

var sampleReceipt = Command{Fields: Fields{
	{"msgId", "7F00000100002A9F0000000012345678"}, {"queueId", "3"}, {"queueOffset", "1234567"},
	{"MSG_REGION", "DefaultRegion"}, {"TRACE_ON", "true"},
}}

// endless repeats one frame for ever.
type endless struct{ frame, rest []byte }

func (e *endless) Read(p []byte) (int, error) {
	if len(e.rest) == 0 {
		e.rest = e.frame
	}
	n := copy(p, e.rest)
	e.rest = e.rest[n:]
	return n, nil
}

func TestCodecAllocations(t *testing.T) {
	for _, encoding := range encodings {
		r, request := readerOf(&endless{frame: encode(t, sampleSend(t), encoding)}), new(Request)
		var readErr, writeErr error
		require.EqualValues(t, 3, testing.AllocsPerRun(100, func() { readErr = r.readFrame(request) }), "header, fields and body")
		require.NoError(t, readErr)
		buffer := make([]byte, 0, 4096)
		require.Zero(t, testing.AllocsPerRun(100, func() { _, writeErr = appendFrame(buffer, &sampleReceipt, encoding, 4096) }))
		require.NoError(t, writeErr)
	}
}

func BenchmarkDecodeSend(b *testing.B) {
	for name, encoding := range encodings {
		b.Run(name, func(b *testing.B) {
			r, request := readerOf(&endless{frame: encode(b, sampleSend(b), encoding)}), new(Request)
			r.sharedLimits.Lends = func(int) bool { return true } // as a broker does for sends
			b.ReportAllocs()
			for b.Loop() {
				if err := r.readFrame(request); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkEncodeReceipt(b *testing.B) {
	for name, encoding := range encodings {
		b.Run(name, func(b *testing.B) {
			buffer := make([]byte, 0, 4096)
			b.ReportAllocs()
			for b.Loop() {
				if _, err := appendFrame(buffer, &sampleReceipt, encoding, 4096); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// BenchmarkRoundTrip times both ends of a 1 KiB send with a JSON header, over loopback.
func BenchmarkRoundTrip(b *testing.B) {
	for _, window := range []int{1, 64, 512} {
		b.Run("inflight="+strconv.Itoa(window), func(b *testing.B) {
			c, send := newRig(b, Options{Lends: func(int) bool { return true }}).dial(DialOptions{}), sampleSend(b)
			send.Code = codeSend
			slots := make(chan struct{}, window)
			done := func(_ *Command, err error) {
				if err != nil {
					b.Error(err)
				}
				<-slots
			}
			b.ReportAllocs()
			for b.Loop() {
				slots <- struct{}{}
				c.Go(&send, done)
			}
			for range window {
				slots <- struct{}{}
			}
		})
	}
}
