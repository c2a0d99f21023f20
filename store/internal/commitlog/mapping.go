package commitlog

import (
	"errors"
	"fmt"
	"io/fs"
	"runtime/debug"

	"github.com/raftmq/raftmq/internal/iosync"
)

// maxMappings keeps 16 groups well within Linux's 65,530 mappings a process.
const maxMappings = 1024

type mapping struct {
	data  []byte
	unmap func() error
	users int // readers, plus one while it is in the table
}

// mappings is the table of mapped segments, by their start.
type mappings struct {
	mu    iosync.Mutex
	table map[Offset]*mapping
}

// view calls use with the mapped bytes from offset to the end of the segment or
// to limit. If the file is short there are fewer. use must not keep them.
func (l *Log) view(offset, limit Offset, use func(mapped []byte) error) (err error) {
	start := l.SegmentStart(offset)
	m, err := l.acquire(start)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: the file is missing", errInvalid)
	} else if err != nil {
		return err
	}
	defer l.mappings.release(m)

	// A file that was truncated under the mapping, or a bad sector, raises SIGBUS.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if p := recover(); p != nil {
			if _, fault := p.(interface{ Addr() uintptr }); !fault {
				panic(p)
			}
			err = fmt.Errorf("%w: the file is cut short or unreadable", errInvalid)
		}
	}()
	end := min(limit-start, l.segmentBytes, Offset(len(m.data)))
	return use(m.data[min(offset-start, end):end])
}

func (l *Log) acquire(start Offset) (*mapping, error) {
	ms := &l.mappings
	ms.mu.Lock()
	defer ms.mu.Unlock()
	m := ms.table[start]
	if m == nil {
		data, unmap, err := l.fs.Map(l.path(start))
		if err != nil {
			return nil, err
		}
		m = &mapping{data: data, unmap: unmap, users: 1}
		ms.add(start, m)
	}
	m.users++
	return m, nil
}

// add evicts an arbitrary mapping when the table is full.
func (ms *mappings) add(start Offset, m *mapping) {
	if ms.table == nil {
		ms.table = map[Offset]*mapping{}
	}
	for victim, old := range ms.table {
		if len(ms.table) < maxMappings {
			break
		}
		delete(ms.table, victim)
		if old.users--; old.users == 0 {
			_ = old.unmap()
		}
	}
	ms.table[start] = m
}

func (ms *mappings) release(m *mapping) {
	ms.mu.Lock()
	m.users--
	last := m.users == 0
	ms.mu.Unlock()
	if last {
		_ = m.unmap() // fails only for an address that is not mapped
	}
}

// forget makes the next read map the file afresh.
func (ms *mappings) forget(start Offset) {
	ms.mu.Lock()
	m := ms.table[start]
	delete(ms.table, start)
	ms.mu.Unlock()
	if m != nil {
		ms.release(m)
	}
}

func (ms *mappings) forgetAll() {
	ms.mu.Lock()
	table := ms.table
	ms.table = nil
	ms.mu.Unlock()
	for _, m := range table {
		ms.release(m)
	}
}

// Remap makes the next read of offset's segment see the file that now has its name.
func (l *Log) Remap(offset Offset) { l.mappings.forget(l.SegmentStart(offset)) }
