package cluster

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/raftmq/raftmq/cluster/internal/backup"
	"github.com/raftmq/raftmq/cluster/internal/peer"
	"github.com/raftmq/raftmq/store"
)

// Backup describes a backup that was made or restored.
type Backup struct {
	ClusterName string    `json:"clusterName"`
	Time        time.Time `json:"time"`
	Groups      int       `json:"groups"`
	// Bytes counts the CommitLog that it holds, and CopiedBytes what of that was copied now.
	Bytes       int64 `json:"bytes"`
	CopiedBytes int64 `json:"copiedBytes"`
}

func describeBackup(m backup.Manifest, held, copied []store.Range) Backup {
	sum := func(ranges []store.Range) (bytes int64) {
		for _, r := range ranges {
			bytes += int64(r.To - r.From)
		}
		return bytes
	}
	return Backup{m.Roster.ClusterName, time.UnixMilli(m.Time), len(m.Roster.Active()), sum(held), sum(copied)}
}

// Backup brings the backup in a directory up to date, with all that was acknowledged before the
// call. The node keeps its files for it until the Admin is closed. progress hears of each chunk.
func (a *Admin) Backup(ctx context.Context, path string, progress func(Progress)) (made Backup, err error) {
	dir, err := backup.Prepare(path)
	if err != nil {
		return made, err
	}
	defer func() { err = errors.Join(err, dir.Close()) }()
	id, manifest, err := a.beginBackup(ctx)
	if err != nil {
		return made, err
	}
	if old := dir.Roster.ClusterID; old != "" && old != manifest.Roster.ClusterID {
		return made, fmt.Errorf("%s holds a backup of another cluster, %s; choose an empty directory", path, old)
	}
	held, err := manifest.Ranges()
	if err != nil {
		return made, err
	}
	lacking := make([]store.Range, len(held))
	for _, group := range manifest.Roster.Active() {
		r := held[group]
		lacking[group] = dir.Lacking(group, r)
		if continues, err := a.continuesBackup(ctx, dir, id, group, r, lacking[group].From); !continues {
			return made, cmp.Or(err, fmt.Errorf("the backup in %s is damaged, or the cluster's files were rolled back since; choose an empty directory", path))
		}
	}
	made = describeBackup(manifest, held, lacking)
	copied := Progress{TotalBytes: made.CopiedBytes}
	for _, group := range manifest.Roster.Active() {
		r := lacking[group]
		err := dir.Write(group, r, manifest.Roster.SegmentBytes, func(from store.LogOffset) ([]byte, error) {
			chunk, err := a.readBackup(ctx, backupRead{ID: id, Part: group, Range: store.Range{From: from, To: r.To}})
			copied.DoneBytes += int64(len(chunk))
			progress(copied)
			return chunk, err
		})
		if err != nil {
			return made, fmt.Errorf("%s: %w", manifest.Roster.Groups[group].Name, err)
		}
	}
	return made, dir.Commit(manifest)
}

// continuesBackup reports whether the group's CommitLog, which spans held, has the same history as
// the backup up to an offset.
func (a *Admin) continuesBackup(ctx context.Context, dir *backup.Dir, id string, group int, held store.Range, at store.LogOffset) (bool, error) {
	if at == held.From || at > held.To {
		return at == held.From, nil
	}
	tail, ours, err := dir.LastSegmentSum(group, at)
	if err != nil {
		return false, err
	}
	theirs, err := a.readBackup(ctx, backupRead{ID: id, Part: group, Range: tail, Sum: true})
	return bytes.Equal(theirs, binary.BigEndian.AppendUint32(nil, ours)), err
}

func (a *Admin) beginBackup(ctx context.Context) (id string, m backup.Manifest, err error) {
	// A deadline would travel with the call, and end the node's hold when the call returns.
	untimed, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	begun, err := peer.Ask[backupBegun](untimed, a.call, adminBackupBegin, peer.None{})
	var data []byte
	for err == nil && int64(len(data)) < begun.ManifestBytes {
		var chunk []byte
		chunk, err = a.readBackup(ctx, backupRead{ID: begun.ID, Part: manifestPart, Range: store.Range{From: store.LogOffset(len(data))}})
		data = append(data, chunk...)
	}
	if err == nil {
		m, err = backup.Decode(data)
	}
	return begun.ID, m, err
}

func (a *Admin) readBackup(ctx context.Context, r backupRead) ([]byte, error) {
	request, _ := json.Marshal(r) // it holds only numbers and text
	answer, err := a.call(ctx, adminBackupRead, request)
	if err != nil {
		return nil, err
	}
	chunk, err := backup.Chunk.Unwrap(answer)
	if err != nil || len(chunk) == 0 {
		return nil, errors.New("a chunk was damaged on its way; run the backup again")
	}
	return chunk, nil
}
