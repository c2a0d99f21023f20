package service

import (
	"encoding/binary"
	"net"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/codec"
)

func FuzzIntro(f *testing.F) {
	sound := codec.Append(nil, &intro{Remote: netip.MustParseAddrPort("192.0.2.1:5"), Local: netip.MustParseAddrPort("[::1]:6"), Listener: 1})
	f.Add(append(binary.BigEndian.AppendUint16(nil, uint16(len(sound))), sound...))
	f.Add([]byte{0xff, 0xff})
	f.Fuzz(func(t *testing.T, data []byte) {
		near, far := net.Pipe()
		defer near.Close()
		go func() {
			_, _ = far.Write(data)
			_ = far.Close()
		}()
		if from, err := readIntro(near); err == nil {
			var again intro
			require.NoError(t, codec.Decode(codec.Append(nil, &from), &again))
			require.Equal(t, from, again)
		}
	})
}
