package raftstore

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/raftmq/raftmq/internal/disk"
)

// Owns reports whether a name is that of one of the files in a Raft folder.
func Owns(name string) bool {
	return name == votesFile || name == checkpointFile || name == manifestFile || name == probeFile || strings.HasSuffix(name, segmentSuffix)
}

// Dump prints such a file of a stopped replica, and changes nothing. What precedes any damage is still
// printed. The functions read the data of a command, the state in a checkpoint and the data of a configuration.
func Dump(w io.Writer, path string, describeEntry, describeState func([]byte) string, servers func([]byte) []Server) error {
	dir, name := filepath.Dir(path), filepath.Base(path)
	d := dumper{w: w, describe: describeEntry, servers: servers}
	var err error
	switch name {
	case votesFile:
		err = d.votes(dir)
	case checkpointFile:
		err = d.checkpoint(dir, describeState)
	case manifestFile:
		err = d.manifest(dir)
	case probeFile:
		d.line("holds no data")
	default:
		err = d.segment(path)
	}
	return errors.Join(err, d.err)
}

type dumper struct {
	w        io.Writer
	describe func([]byte) string
	servers  func([]byte) []Server
	err      error
}

func (d *dumper) line(format string, args ...any) {
	if d.err == nil {
		_, d.err = fmt.Fprintf(d.w, format+"\n", args...)
	}
}

func (d *dumper) votes(dir string) error {
	v, err := openVotes(disk.OS{}, dir, true, nil)
	if err != nil {
		return err
	}
	b := v.ballot
	d.line("votes server=%q term=%d vote-term=%d voted-for=%q", b.Server, b.Term, b.VoteTerm, b.Candidate)
	return v.close()
}

func (d *dumper) checkpoint(dir string, describeState func([]byte) string) error {
	k, err := ReadCheckpoint(disk.OS{}, dir)
	if err == nil {
		d.line("checkpoint index=%d term=%d received=%t bytes=%d %s", k.Index, k.Term, k.Received, len(k.State), describeServers(k.Servers))
		d.line("  %s", describeState(k.State))
	}
	return err
}

func (d *dumper) manifest(dir string) error {
	var m manifest
	if err := load(disk.OS{}, filepath.Join(dir, manifestFile), &m); err != nil {
		return err
	}
	for _, s := range m.segments {
		if !s.sealed {
			d.line("segment file=%s first=%d tail", s.name(), s.first)
		} else {
			d.line("segment file=%s first=%d last=%d", s.name(), s.first, s.last)
		}
	}
	return nil
}

func (d *dumper) segment(path string) error {
	var s segment
	if _, err := fmt.Sscanf(filepath.Base(path), "%d-%x"+segmentSuffix, &s.base, &s.id); err != nil || s.base == 0 {
		return fmt.Errorf("%s is not named like a segment of a Raft log", filepath.Base(path))
	}
	s.first = s.base
	file, err := disk.ReadFile(disk.OS{}, path, nil)
	if err != nil {
		return missingIsDamaged(path, err)
	}
	return unreadable(path, s.scan(file, d.entry))
}

func (d *dumper) entry(e Entry) {
	what := "election"
	switch e.Kind {
	case Command:
		what = d.describe(e.Data)
	case Configuration:
		what = describeServers(d.servers(e.Data))
	case Barrier:
		what = "barrier"
	default:
	}
	d.line("entry index=%d term=%d bytes=%d %s", e.Index, e.Term, len(e.Data), what)
}

func describeServers(servers []Server) string {
	byVote := map[bool][]string{}
	for _, s := range servers {
		byVote[s.Voter] = append(byVote[s.Voter], s.ID)
	}
	return fmt.Sprintf("voters=%q nonvoters=%q", byVote[true], byVote[false])
}
