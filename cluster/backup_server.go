package cluster

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"sync"
	"time"

	"github.com/raftmq/raftmq/cluster/internal/backup"
	"github.com/raftmq/raftmq/cluster/internal/peer"
	"github.com/raftmq/raftmq/store"
)

const (
	// backupIdle is how long a silent backup keeps retention from removing files.
	backupIdle = 5 * time.Minute
	// manifestPart is the part of a backup that is no group's CommitLog.
	manifestPart = -1
)

// backupServer answers the calls of Admin.Backup.
type backupServer struct {
	*base
	groups *Directory

	open sync.Map // the *backupSource of each backup in progress, by id
}

// backupSource is the cluster at one moment, with the files that this takes held back from retention.
type backupSource struct {
	manifest []byte
	stores   []*store.Store
	idle     *time.Timer
}

type backupBegun struct {
	ID            string
	ManifestBytes int64
}

// backupRead asks for the next bytes of a part. They come with their CRC-32 after them.
type backupRead struct {
	ID   string
	Part int
	store.Range
	// Sum asks for the range's CRC-32 in place of its bytes.
	Sum bool
}

// begin must be called without a deadline, so that ctx lasts as long as the connection.
func (s *backupServer) begin(ctx context.Context, _ peer.None) (backupBegun, error) {
	ctx, end := context.WithCancel(ctx)
	source := &backupSource{idle: time.AfterFunc(backupIdle, end)}
	manifest := backup.Manifest{Roster: s.roster.Current(), Time: s.clock.Now().UnixMilli()}
	groups := s.groups.All()
	manifest.Checkpoints, source.stores = make([][]byte, len(groups)), make([]*store.Store, len(groups))
	// The metadata group goes last, so that it has every consumer group that the others mention.
	for i, g := range slices.Backward(groups) {
		r := g.replica()
		source.stores[i] = r.FSM().Store()
		context.AfterFunc(ctx, source.stores[i].Pin())
		var err error
		if manifest.Checkpoints[i], err = r.Capture(ctx); err != nil {
			end()
			return backupBegun{}, fmt.Errorf("%s: %w", g.Name(), err)
		}
	}
	// Only the captures' barriers show whether the roster was the latest.
	if len(groups) != len(manifest.Roster.Groups) || len(groups) == 0 || groups[metadataIndex].FSM().Roster().Version > manifest.Roster.Version {
		end()
		return backupBegun{}, errors.New("the cluster's nodes or groups are changing; try again")
	}
	id := rand.Text()
	source.manifest = manifest.Encode()
	s.open.Store(id, source)
	context.AfterFunc(ctx, func() { s.open.Delete(id) })
	return backupBegun{id, int64(len(source.manifest))}, nil
}

func (s *backupServer) read(_ context.Context, _ string, request []byte) (chunk []byte, err error) {
	var r backupRead
	if err := json.Unmarshal(request, &r); err != nil {
		return nil, err
	}
	found, open := s.open.Load(r.ID)
	if !open {
		return nil, fmt.Errorf("the backup was silent for %s, and has been given up; run it again", backupIdle)
	}
	source := found.(*backupSource)
	source.idle.Reset(backupIdle)
	switch {
	case r.Part == manifestPart && r.From >= 0 && int(r.From) < len(source.manifest):
		chunk = slices.Clip(source.manifest[r.From:min(int(r.From)+backup.ChunkBytes, len(source.manifest))])
	case r.Part < 0 || r.Part >= len(source.stores):
		err = errors.New("the backup has no such part")
	case r.Sum:
		chunk, err = sumLog(source.stores[r.Part], r.Range)
	default:
		chunk, _, err = source.stores[r.Part].ReadLog(nil, r.From, r.To, backup.ChunkBytes)
	}
	return backup.Chunk.Wrap(chunk), err
}

// sumLog returns the CRC-32 of a range that starts with a record, and may end within one.
func sumLog(messages *store.Store, r store.Range) (sum []byte, err error) {
	hash, end := crc32.NewIEEE(), messages.ConfirmOffset()
	var chunk []byte
	for ; r.From < r.To; r.From += store.LogOffset(len(chunk)) {
		if chunk, _, err = messages.ReadLog(chunk[:0], r.From, end, backup.ChunkBytes); err != nil {
			return nil, err
		}
		hash.Write(chunk[:min(len(chunk), int(r.To-r.From))])
	}
	return hash.Sum(nil), nil
}
