package check

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strconv"

	"github.com/raftmq/raftmq/tools/check/history"
)

// bodyOf returns a message's name and up to 2 KB that follow from it, so that a reader can check every byte.
func bodyOf(m history.Message) []byte {
	random := rand.New(rand.NewPCG(uint64(m.Producer), uint64(m.Number)))
	body := fmt.Appendf(nil, "%d.%d ", m.Producer, m.Number)
	for range random.IntN(125) {
		body = strconv.AppendUint(body, random.Uint64(), 16)
	}
	return body
}

// recognize is the inverse of bodyOf.
func recognize(body []byte) (m history.Message, intact bool) {
	_, err := fmt.Sscanf(string(body[:min(len(body), 48)]), "%d.%d", &m.Producer, &m.Number)
	return m, err == nil && bytes.Equal(body, bodyOf(m))
}
