package peer

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/raftmq/raftmq/internal/codec"
)

const lengthBytes = 4

func writeFrame(w io.Writer, v codec.Value) error {
	frame := codec.Append(make([]byte, lengthBytes, 256), v)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-lengthBytes))
	_, err := w.Write(frame)
	return err
}

// readFrame reads nothing beyond the frame, so the connection can be handed on afterwards.
func readFrame(r io.Reader, v codec.Value, maxBytes uint32) error {
	var length [lengthBytes]byte
	if _, err := io.ReadFull(r, length[:]); err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(length[:])
	if size > maxBytes {
		return fmt.Errorf("a frame of %d bytes exceeds the limit of %d", size, maxBytes)
	}
	// The buffer grows as bytes arrive, so a length alone holds no memory.
	var frame bytes.Buffer
	if _, err := io.CopyN(&frame, r, int64(size)); err != nil {
		return err
	}
	return codec.Decode(frame.Bytes(), v)
}
