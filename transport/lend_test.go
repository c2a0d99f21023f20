package transport

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLentRequestsAreWholeDuringHandleAndTheOthersStaySo(t *testing.T) {
	r := newRig(t, Options{Lends: func(code int) bool { return code == codeEcho }})
	c, random := r.dial(DialOptions{}), rand.NewChaCha8([32]byte{})
	var answering sync.WaitGroup
	var kept []*Command
	for i := range 600 {
		request := &Command{Code: codeEcho, Body: make([]byte, 1+random.Uint64()%(1<<(i%14)))}
		_, _ = random.Read(request.Body)
		for n := range 1 + i%(2*usualFields) {
			request.Fields.Add(fmt.Sprint(n), fmt.Sprint(i))
		}
		if i%3 == 0 {
			request.Code, kept = codeHold, append(kept, request)
			require.NoError(t, c.Notify(request))
			continue
		}
		answering.Add(1)
		c.Go(request, func(response *Command, err error) {
			defer answering.Done()
			if assert.NoError(t, err) {
				assert.Equal(t, []any{request.Fields, request.Body}, []any{response.Fields, response.Body})
			}
		})
	}
	answering.Wait()
	for i, held := range r.takeHeld(len(kept)) {
		require.Equal(t, []any{kept[i].Fields, kept[i].Body}, []any{held.Fields, held.Body})
		held.Drop()
	}
}
