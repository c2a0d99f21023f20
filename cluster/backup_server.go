package cluster

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/raftmq/raftmq/cluster/internal/backup"
	"github.com/raftmq/raftmq/cluster/internal/peer"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/loop"
	"github.com/raftmq/raftmq/store"
)

const (
	// backupIdle is how long a silent backup keeps retention from removing files.
	backupIdle = 5 * time.Minute
	// manifestPart is the part of a backup, or of a capture, that is no group's CommitLog.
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
	idle     *time.Timer

	mu       sync.Mutex
	captures map[int]heldCapture // by group
}

// heldCapture is a capture on some node.
type heldCapture struct {
	node string
	captured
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
	source := &backupSource{idle: time.AfterFunc(backupIdle, end), captures: map[int]heldCapture{}}
	s.loops.Go(func(context.Context) { s.holdCaptures(ctx, source) })
	manifest, err := s.captureAll(ctx, source)
	if err != nil {
		end()
		return backupBegun{}, err
	}
	id := rand.Text()
	source.manifest = manifest.Encode()
	s.open.Store(id, source)
	context.AfterFunc(ctx, func() { s.open.Delete(id) })
	return backupBegun{id, int64(len(source.manifest))}, nil
}

func (s *backupServer) captureAll(ctx context.Context, source *backupSource) (backup.Manifest, error) {
	roster := s.roster.Current()
	manifest := backup.Manifest{Time: s.clock.Now().UnixMilli(), Checkpoints: make([][]byte, len(roster.Groups))}
	// The metadata goes last, so that it has every consumer group that the others mention.
	for _, index := range slices.Backward(indexes(roster)) {
		state, err := s.capture(ctx, source, index)
		if err != nil {
			return manifest, fmt.Errorf("%s: %w", roster.Group(index).Name, err)
		} else if index == fsm.MetadataIndex {
			manifest.Metadata = state
		} else {
			manifest.Checkpoints[index] = state
		}
	}
	latest, err := s.groups.metadata.latestRoster(ctx)
	if err == nil && (!slices.Equal(indexes(latest), indexes(roster)) || latest.Level != roster.Level || roster.Migrating) {
		err = errors.New("the cluster's groups or its feature level are changing; try again")
	}
	manifest.Roster = latest
	return manifest, err
}

// capture returns a group's checkpoint, from one of its holders.
func (s *backupServer) capture(ctx context.Context, source *backupSource, index int) (state []byte, err error) {
	var held heldCapture
	if held.captured, held.node, err = askAHolder[captured](ctx, s.groups, index, captureService, index); err != nil {
		return nil, err
	}
	source.mu.Lock()
	source.captures[index] = held
	source.mu.Unlock()
	for len(state) < held.StateBytes {
		chunk, err := s.readCapture(ctx, held, backupRead{Part: manifestPart, Range: store.Range{From: store.LogOffset(len(state))}})
		if err != nil {
			return nil, err
		}
		state = append(state, chunk...)
	}
	return state, nil
}

func (s *backupServer) readCapture(ctx context.Context, held heldCapture, r backupRead) ([]byte, error) {
	r.ID = held.ID
	request, _ := json.Marshal(r) // it holds only numbers and text
	answer, err := s.mesh.Relay(ctx, held.node, captureReadService, request)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", held.node, err)
	}
	return backup.Chunk.Unwrap(answer)
}

// holdCaptures renews a backup's captures until it ends, and then releases them.
func (s *backupServer) holdCaptures(ctx context.Context, source *backupSource) {
	for keep := true; keep; {
		select {
		case <-time.After(captureLease / 4):
		case <-ctx.Done():
		case <-s.loops.Context().Done():
			return
		}
		keep = ctx.Err() == nil
		source.mu.Lock()
		all := slices.Collect(maps.Values(source.captures))
		source.mu.Unlock()
		telling, cancel := context.WithTimeout(s.loops.Context(), peer.ProbeTimeout)
		loop.Parallel(all, func(_ int, held heldCapture) error { // a failure shows at the next read
			return s.mesh.To(held.node).Do(telling, captureHoldService, captureHold{held.ID, keep})
		})
		cancel()
	}
}

func (s *backupServer) read(ctx context.Context, _ string, request []byte) (chunk []byte, err error) {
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
	switch held, isGroup := source.captures[r.Part]; {
	case r.Part == manifestPart:
		chunk, err = chunkAt(source.manifest, r.From)
	case !isGroup:
		err = errors.New("the backup has no such part")
	default:
		chunk, err = s.readCapture(ctx, held, r)
	}
	return backup.Chunk.Wrap(chunk), err
}

func chunkAt(data []byte, from store.LogOffset) ([]byte, error) {
	if from < 0 || int(from) >= len(data) {
		return nil, errors.New("the backup has no such part")
	}
	return slices.Clip(data[from:min(int(from)+backup.ChunkBytes, len(data))]), nil
}
