// Package iosync has the locks that may be held across a wait for a disk, a peer or a timer.
//
// In a running node they are package sync's. Under testing/synctest, time stands still while any
// goroutine waits for one of those, so a simulated disk could never answer the lock's holder.
// After Simulate, a waiter sleeps and tries again instead.
package iosync

import (
	"sync"
	"sync/atomic"
	"time"
)

var simulated bool

// Simulate changes how all locks wait. It must be called before any is used.
func Simulate() { simulated = true }

func retry(try func() bool) {
	for pause := time.Microsecond; !try(); pause = min(pause*4, 20*time.Millisecond) {
		time.Sleep(pause)
	}
}

// Mutex is a sync.Mutex.
type Mutex struct{ sync.Mutex }

// Lock locks m.
func (m *Mutex) Lock() {
	if simulated {
		retry(m.TryLock)
		return
	}
	m.Mutex.Lock()
}

// RWMutex is a sync.RWMutex. In a simulation too, a writer that waits holds back new readers.
type RWMutex struct {
	sync.RWMutex
	writers atomic.Int32 // those that wait in a simulation
}

// Lock locks m for writing.
func (m *RWMutex) Lock() {
	if simulated {
		m.writers.Add(1)
		defer m.writers.Add(-1)
		retry(m.TryLock)
		return
	}
	m.RWMutex.Lock()
}

// RLock locks m for reading.
func (m *RWMutex) RLock() {
	if simulated {
		retry(m.TryRLock)
		return
	}
	m.RWMutex.RLock()
}

// TryRLock is RLock that does not wait, and reports whether it succeeded.
func (m *RWMutex) TryRLock() bool { return m.writers.Load() == 0 && m.RWMutex.TryRLock() }
