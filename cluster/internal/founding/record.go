package founding

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/raftmq/raftmq/cluster/internal/datadir"
	"github.com/raftmq/raftmq/cluster/internal/placement"
	"github.com/raftmq/raftmq/cluster/internal/replica"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/settings"
)

// NewClusterID returns an id that no other cluster has. It ends in the time of a restore, in Unix ms, unless
// that is 0. The id reaches every node that joins, and every feature level stores it.
func NewClusterID(restored int64) string {
	id := strings.ToLower(rand.Text()[:16])
	if restored == 0 {
		return id
	}
	return id + "-" + strconv.FormatInt(restored, 36)
}

// RestoredAt returns when a cluster was restored from a backup, in Unix ms, or 0 if it was founded empty.
func RestoredAt(clusterID string) int64 {
	_, suffix, _ := strings.Cut(clusterID, "-")
	restored, _ := strconv.ParseInt(suffix, 36, 64) // 0 without a suffix
	return restored
}

// checkHeritage refuses founders that do not all bring the same past, or are not the nodes that it was prepared for.
func checkHeritage(names []string, profiles []profile) error {
	first := slices.IndexFunc(profiles, func(p profile) bool { return p.Heritage.Exists() })
	if first < 0 {
		return nil
	}
	own := profiles[first].Heritage
	if planned := own.Roster.Names(); !slices.Equal(planned, names) {
		return fmt.Errorf("%w: the data on %s was prepared for the nodes %s, and the founders are %s; start just those, with --expect %d and --join",
			ErrRefused, names[first], strings.Join(planned, ", "), strings.Join(names, ", "), len(planned))
	}
	for i, p := range profiles {
		if h := p.Heritage; h.Roster.ClusterID != own.Roster.ClusterID || h.BackupTime != own.BackupTime || !slices.Equal(h.Roster.Names(), names) {
			return fmt.Errorf("%w: %s and %s were not prepared from the same backup or cluster, with the same --nodes; run the same restore or recovery on each",
				ErrRefused, names[first], names[i])
		}
	}
	for _, index := range own.Roster.Active() {
		if heirs, _ := furthest(index, names, profiles); len(heirs) == 0 && own.BackupTime != 0 {
			return fmt.Errorf("%w: no node has restored %s; run the restore again on each", ErrRefused, own.Roster.Groups[index].Name)
		}
	}
	return nil
}

// newRecord returns the first roster of the named founders.
func newRecord(s Settings, names []string, profiles []profile) fsm.Roster {
	record := emptyRecord(s, profiles)
	if profiles[0].Heritage.Exists() {
		record = inheritedRecord(profiles)
	}
	record.Version, record.Nodes, record.Removed, record.Paused = 1, nil, nil, false
	c := placement.Cluster{SegmentBytes: record.SegmentBytes}
	for i, name := range names {
		theirs := profiles[i].Settings
		if record.Nodes = append(record.Nodes, fsm.RosterNode{Name: name}); record.Placed() {
			record.Nodes[i].Zone = theirs.Zone
		}
		c.Nodes, c.Copies = append(c.Nodes, placement.Node{Name: name, Zone: theirs.Zone, Size: theirs.VolumeBytes}), max(c.Copies, theirs.Replicas)
	}
	indexes := record.Active()
	for _, index := range indexes {
		c.Groups = append(c.Groups, placement.Group{Index: index})
	}
	if c.Copies = cmp.Or(c.Copies, settings.DefaultReplicas); !record.Placed() || record.Migrating {
		c.Copies = settings.AllReplicas
	}
	if record.Placed() {
		indexes = append(indexes, fsm.MetadataIndex)
	}
	holders := placement.Fill(c)
	for _, index := range indexes {
		group := record.Group(index)
		group.Placement, group.Founders = fsm.Placement{}, nil
		heirs, servers := furthest(index, names, profiles)
		if len(heirs) == 0 {
			heirs = holders[index]
			for _, name := range heirs {
				servers = append(servers, profiles[slices.Index(names, name)].Seed)
			}
		}
		if index == fsm.MetadataIndex && isSubset(holders[index], heirs) { // not all who have it need vote
			servers = slices.DeleteFunc(servers, func(server string) bool { return !slices.Contains(holders[index], replica.ID(server).Node()) })
			heirs = holders[index]
		}
		if record.Migrating && index != fsm.MetadataIndex { // every node holds every group until that has ended
			heirs = names
		}
		if group.Founders = servers; record.Placed() {
			group.Placement.Holders = heirs
		}
	}
	return record
}

func isSubset(some, all []string) bool {
	return !slices.ContainsFunc(some, func(one string) bool { return !slices.Contains(all, one) })
}

func emptyRecord(s Settings, profiles []profile) fsm.Roster {
	record := fsm.Roster{ClusterID: NewClusterID(0), Level: fsm.Level, ClusterName: s.ClusterName, SegmentBytes: s.SegmentBytes}
	for _, p := range profiles {
		record.Level, record.SegmentBytes = min(record.Level, p.Level), min(record.SegmentBytes, p.Settings.SegmentBytes)
	}
	for _, name := range s.BrokerNames {
		record.Groups = append(record.Groups, fsm.RosterGroup{Name: name})
	}
	if record.Level >= fsm.PlacementLevel {
		record.Metadata.Name = fsm.MetadataName
	}
	return record
}

// inheritedRecord starts from the newest roster that a founder has of the earlier cluster.
func inheritedRecord(profiles []profile) fsm.Roster {
	newest := slices.MaxFunc(profiles, func(a, b profile) int { return cmp.Compare(a.Heritage.Roster.Version, b.Heritage.Roster.Version) }).Heritage
	record, restored := newest.Roster.Clone(), RestoredAt(newest.Roster.ClusterID)
	if newest.BackupTime != 0 {
		restored = time.Now().UnixMilli()
	}
	record.Succeed(NewClusterID(restored))
	return record
}

// furthest returns the founders that have the most of a group's log, with their servers.
func furthest(index int, names []string, profiles []profile) (nodes, servers []string) {
	var best datadir.Log
	for i, p := range profiles {
		log, has := p.Heritage.Logs[index]
		order := cmp.Or(cmp.Compare(log.Term, best.Term), cmp.Compare(log.Index, best.Index))
		if order > 0 {
			best, nodes, servers = log, nil, nil
		}
		if has && order >= 0 {
			nodes, servers = append(nodes, names[i]), append(servers, log.Server)
		}
	}
	return nodes, servers
}
