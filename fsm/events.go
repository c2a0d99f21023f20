package fsm

import "sync"

// Event tells a watcher that something changed. Each feature declares its own types.
type Event any

// Restored says that the whole state was replaced by a checkpoint, so anything may have changed.
type Restored struct{}

type watchers struct {
	mu  sync.Mutex
	all []func(Event)
}

// Watch has watcher called with each event once its entry is applied. It may read the FSM, and must
// not block. Events are repeated when the log is replayed after a restart.
func (v *view) Watch(watcher func(Event)) {
	v.watchers.mu.Lock()
	defer v.watchers.mu.Unlock()
	v.watchers.all = append(v.watchers.all, watcher)
}

func (w *watchers) notify(events ...Event) {
	w.mu.Lock()
	all := w.all
	w.mu.Unlock()
	for _, event := range events {
		for _, watcher := range all {
			watcher(event)
		}
	}
}

func (s *state) emit(event Event) { s.events = append(s.events, event) }
