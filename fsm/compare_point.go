package fsm

import (
	"context"
	"crypto/sha256"
	"encoding/hex"

	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/store"
)

func init() { defineCommand[ComparePoint](71, level1) }

// ComparePoint changes nothing. It names a point in the log, at which replicas can be compared.
type ComparePoint struct{ ID string }

// ComparePointReached reports a ComparePoint. A Checkpoint that its watcher takes is the same on every replica.
type ComparePointReached struct{ ID string }

// Fields implements codec.Value.
func (p *ComparePoint) Fields(c *codec.Coder) { codec.String(c, &p.ID) }

func (p *ComparePoint) apply(s *state) (codec.Value, error) {
	s.emit(ComparePointReached{p.ID})
	return nil, nil
}

// Digest is the SHA-256 of each part of a replica at a checkpoint.
type Digest struct {
	store.Digest
	// Tables has each table by name, and also "bounds" for the store's offsets and "clock".
	Tables map[string]string `json:"tables"`
}

// Digest reads every message that the checkpoint covers. Apply may run meanwhile, if the store has
// been pinned since the checkpoint was taken.
func (c *Checkpoint) Digest(ctx context.Context) (Digest, error) {
	sum := func(data []byte) string {
		hash := sha256.Sum256(data)
		return hex.EncodeToString(hash[:])
	}
	tables := map[string]string{
		"bounds": sum(codec.Append(nil, &c.image.files)),
		"clock":  sum(codec.Append(nil, &checkpointImage{now: c.image.now})),
	}
	for name, data := range c.image.tables {
		tables[name] = sum(data)
	}
	files, err := c.store.Digest(ctx, c.image.files)
	return Digest{files, tables}, err
}
