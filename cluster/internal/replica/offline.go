package replica

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/raftmq/raftmq/cluster/internal/raftadapter"
	"github.com/raftmq/raftmq/cluster/internal/raftstore"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/disk"
)

// Create makes the folder of a new replica, which appears whole or not at all. Founders must all
// be given the same voters in the same order; the first is elected first if it is there. With no
// voters the replica is empty, and waits to be added by a leader.
func Create(volume disk.Volume, dir string, self ID, voters []ID) error {
	switch _, err := volume.Stat(dir); {
	case err == nil:
		return fmt.Errorf("create a replica in %s: %w", dir, os.ErrExist)
	case self == "" || len(voters) > 0 && !slices.Contains(voters, self):
		return fmt.Errorf("create a replica in %s: the voters do not include %q", dir, self)
	}
	draft := filepath.Clean(dir) + ".new"
	if err := volume.RemoveAll(draft); err != nil {
		return err
	}
	if err := raftstore.Create(volume, filepath.Join(draft, raftDir), string(self), encodeVoters(voters...)); err != nil {
		return err
	}
	if err := volume.SyncDir(draft); err != nil {
		return err
	}
	return disk.Rename(volume, draft, dir)
}

// encodeVoters returns the data of a configuration entry, or nil if there is no voter.
func encodeVoters(ids ...ID) []byte {
	if len(ids) == 0 {
		return nil
	}
	servers := make([]raftstore.Server, len(ids))
	for i, id := range ids {
		servers[i] = raftstore.Server{ID: string(id), Voter: true}
	}
	return raftadapter.EncodeServers(servers)
}

// Recover gives a stopped replica other voters, or with none given makes it the only one. It keeps its ID and its
// whole log, which its next start commits. Whatever other replicas committed beyond that is lost. The voters'
// logs must be equal, and each must be given the same voters. Recover may be repeated.
func Recover(config Config, voters ...ID) (err error) {
	files, _, err := raftstore.Open(config.withDefaults().storeOptions(func(error) {}))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, files.Close()) }()
	ballot, _ := files.Votes.Ballot()
	last, term := files.Log.Last()
	if last == 0 {
		return fmt.Errorf("the replica in %s is empty: recover from a node that has the group's data", config.Dir)
	}
	if len(voters) == 0 {
		voters = []ID{ID(ballot.Server)}
	}
	next := raftstore.Entry{Index: last + 1, Term: term + 1, Kind: raftstore.Configuration, Data: encodeVoters(voters...)}
	if header, ok := files.Log.Header(last); ok && header.Kind == next.Kind {
		if data, err := files.Log.Data(last, term); err != nil || bytes.Equal(data, next.Data) {
			return err
		}
	}
	if err := files.Votes.SetTerm(max(ballot.Term, next.Term)); err != nil {
		return err
	}
	return errors.Join(files.Log.Append(next), files.Log.Sync())
}

// Dump prints one of the Raft files of a stopped replica, a line for each item.
func Dump(w io.Writer, path string) error {
	return raftstore.Dump(w, path, describeEntry, fsm.DescribeCheckpoint, raftadapter.DecodeServers)
}

func describeEntry(data []byte) string {
	e, err := decodeEntry(data)
	if err != nil {
		return fmt.Sprintf("error=%q", err)
	}
	lines := []string{"time=" + time.UnixMilli(e.Now).UTC().Format("2006-01-02T15:04:05.000Z")}
	for _, command := range e.commands() {
		lines = append(lines, fsm.DescribeCommand(command))
	}
	return strings.Join(lines, "\n  ")
}
