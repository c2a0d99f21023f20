package cluster

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/raftmq/raftmq/cluster/internal/backup"
	"github.com/raftmq/raftmq/cluster/internal/datadir"
	"github.com/raftmq/raftmq/cluster/internal/founding"
	"github.com/raftmq/raftmq/cluster/internal/replica"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/settings"
	"github.com/raftmq/raftmq/store"
)

// Restoration is a backup that has been restored.
type Restoration struct {
	Backup
	// ACL says that access control is on, so that the node needs a secret to have an administrator.
	ACL bool
	// ACLUnknown says that it has users, and is from before the cluster stored its settings.
	ACLUnknown bool
}

// Restore fills an unused data directory from the backup at path, verifying every record. The named
// node, started there, is the only member of a new cluster. progress hears of each chunk.
func Restore(ctx context.Context, path, dataDir, node string, progress func(Progress)) (restored Restoration, err error) {
	source, err := backup.Open(path)
	if err != nil {
		return restored, err
	}
	ranges, err := source.Ranges()
	if err := errors.Join(err, checkName("node", node), fsm.CheckLevel(source.Roster.Level)); err != nil {
		return restored, err
	}
	table, users, err := fsm.AccessIn(source.Checkpoints[metadataIndex])
	if err != nil {
		return restored, err
	}
	acl, _ := table.Value(settings.ACL.Name, source.Roster.Names())
	restored = Restoration{describeBackup(source.Manifest, ranges, ranges), acl == "true", table.Version == 0 && users > 0}
	copied, id := Progress{TotalBytes: restored.Bytes}, replica.NewID(node)
	return restored, datadir.Build(dataDir, node, string(id), func(dir *datadir.Dir) error {
		for group, r := range ranges {
			if _, err := dir.HasGroup(group); err != nil {
				return err
			}
			config := replica.Config{Dir: dir.Group(group), SegmentBytes: source.Roster.SegmentBytes}
			err := replica.Restore(config, id, source.Checkpoints[group], func(messages *store.Store) (err error) {
				for r.From < r.To && err == nil {
					r.From, err = source.Read(group, r, func(chunk []byte) error {
						_, err := messages.Stage(r.From, chunk)
						copied.DoneBytes += int64(len(chunk))
						progress(copied)
						return errors.Join(err, ctx.Err())
					})
				}
				return err
			})
			if err != nil {
				return fmt.Errorf("%s: %w", source.Roster.Groups[group].Name, err)
			}
		}
		return dir.Update(func(state *datadir.State) error {
			state.Roster = source.Roster
			makeSoleMember(state, restoredID(time.Now().UnixMilli()))
			return nil
		})
	})
}

// restoredID returns a new cluster id that ends in the time of a restore, in Unix ms, unless that is 0.
// The id reaches every node that joins, and every feature level stores it.
func restoredID(restored int64) string {
	if restored == 0 {
		return founding.NewClusterID()
	}
	return founding.NewClusterID() + "-" + strconv.FormatInt(restored, 36)
}

// RestoredAt returns when a cluster was restored from a backup, in Unix ms, or 0 if it was founded empty.
func RestoredAt(clusterID string) int64 {
	_, suffix, _ := strings.Cut(clusterID, "-")
	restored, _ := strconv.ParseInt(suffix, 36, 64) // 0 without a suffix
	return restored
}
