package fsm

import (
	"fmt"

	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/store"
)

const checkpointVersion = 1

// checkpointImage follows the version byte. It holds no message, so its size follows the tables'.
type checkpointImage struct {
	files  store.Checkpoint
	now    int64
	tables map[string][]byte
}

func (i *checkpointImage) Fields(c *codec.Coder) {
	i.files.Fields(c)
	codec.Int(c, &i.now)
	codec.Map(c, &i.tables, codec.String, codec.Bytes)
}

// Checkpoint is the state between two entries.
type Checkpoint struct {
	store *store.Store
	image checkpointImage
}

// Checkpoint captures the state. It fails once Apply has.
func (f *FSM) Checkpoint() (*Checkpoint, error) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	if f.failure != nil {
		return nil, f.failure
	}
	image := checkpointImage{files: f.store.Checkpoint(), now: f.state.now, tables: map[string][]byte{}}
	for _, named := range f.state.tables() {
		image.tables[named.name] = codec.Append(nil, named.table)
	}
	return &Checkpoint{store: f.store, image: image}, nil
}

// Persist syncs the CommitLog as far as the checkpoint and returns the checkpoint's bytes, which
// are the same on every replica. Apply may run meanwhile.
func (c *Checkpoint) Persist() ([]byte, error) {
	if err := c.store.Sync(c.image.files.ConfirmOffset); err != nil {
		return nil, fmt.Errorf("sync the CommitLog: %w", err)
	}
	return codec.Append([]byte{checkpointVersion}, &c.image), nil
}

// Durable says that a restart would now begin from this checkpoint, so files that only older ones
// needed may go.
func (c *Checkpoint) Durable() { c.store.Checkpointed(c.image.files) }

// Restore replaces the state with a checkpoint's, or with an empty one for nil. CommitLog bytes that
// this replica lacks must have been staged in the store.
func (f *FSM) Restore(checkpoint []byte) error {
	files, s, err := decodeCheckpoint(checkpoint)
	if err != nil {
		return err
	}
	f.mu.Lock()
	if f.failure == nil {
		f.failure = f.store.Restore(files)
	}
	if err = f.failure; err == nil {
		s.store, s.segmentBytes = f.store, f.state.segmentBytes
		f.state = s
		f.confirmOffset.Store(int64(files.ConfirmOffset))
	}
	f.mu.Unlock()

	if err == nil {
		f.watchers.notify(Restored{})
	}
	return err
}

// StoreCheckpoint returns the part of a checkpoint that says which CommitLog bytes it needs.
func StoreCheckpoint(checkpoint []byte) (store.Checkpoint, error) {
	image, err := decodeImage(checkpoint)
	return image.files, err
}

func decodeImage(checkpoint []byte) (image checkpointImage, err error) {
	switch {
	case len(checkpoint) == 0:
	case checkpoint[0] != checkpointVersion:
		err = fmt.Errorf("the checkpoint has format version %d and this raftmq reads %d; run a newer one", checkpoint[0], checkpointVersion)
	default:
		err = codec.Decode(checkpoint[1:], &image)
	}
	return image, err
}

func decodeCheckpoint(checkpoint []byte) (store.Checkpoint, *state, error) {
	image, err := decodeImage(checkpoint)
	if err != nil {
		return store.Checkpoint{}, nil, err
	}
	s := &state{now: image.now}
	for _, named := range s.tables() {
		if data, ok := image.tables[named.name]; ok {
			if err := codec.Decode(data, named.table); err != nil {
				return store.Checkpoint{}, nil, fmt.Errorf("checkpoint table %q: %w", named.name, err)
			}
			delete(image.tables, named.name)
		}
	}
	for name := range image.tables {
		return store.Checkpoint{}, nil, fmt.Errorf("the checkpoint has a table %q that this raftmq does not know; run a newer one", name)
	}
	return image.files, s, nil
}
