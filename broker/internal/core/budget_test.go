package core

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestClientThatAsksForMuchWaitsBehindItself(t *testing.T) {
	b := &budget{limit: 10}
	var greedy, modest int64
	require.NoError(t, b.take(t.Context(), &greedy, 10))
	served := make(chan *int64)
	for i, asker := range []*int64{&greedy, &greedy, &greedy, &modest, &modest} {
		go func() {
			assert.NoError(t, b.take(t.Context(), asker, 10))
			served <- asker
		}()
		require.Eventually(t, func() bool { count, _ := b.waiters(); return count == i+1 }, time.Minute, time.Millisecond)
	}
	for _, want := range []*int64{&modest, &greedy, &modest, &greedy, &greedy} {
		b.give(10)
		require.Same(t, want, <-served)
	}
}

func TestBudgetHoldsItsLimitAndLosesNothing(t *testing.T) {
	b := &budget{limit: 100}
	var clients [4]int64
	var held atomic.Int64
	var workers sync.WaitGroup
	for seed := range uint64(32) {
		workers.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			for range 200 {
				bytes, patience := random.IntN(120), time.Minute
				if random.IntN(3) == 0 {
					patience = time.Duration(random.IntN(100)) * time.Microsecond
				}
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				err := b.take(ctx, &clients[seed%4], bytes)
				if cancel(); err != nil {
					assert.Less(t, patience, time.Minute, "a patient claim starved")
					continue
				}
				if all := held.Add(int64(bytes)); bytes > 0 && all != int64(bytes) { // one may pass the limit if the others hold nothing
					assert.LessOrEqual(t, all, int64(b.limit))
				}
				time.Sleep(time.Duration(random.IntN(2)))
				held.Add(-int64(bytes))
				b.give(bytes)
			}
		})
	}
	workers.Wait()
	require.Zero(t, b.used)
	require.Empty(t, b.waiting)
}

func TestAdmissionWithRoomAllocatesNothing(t *testing.T) {
	c, ctx := &Core{admission: newAdmission()}, WithClient(t.Context())
	require.Zero(t, testing.AllocsPerRun(100, func() {
		grant, _ := c.Admit(ctx, Sending, 1024)
		grant.Release()
	}))
}
