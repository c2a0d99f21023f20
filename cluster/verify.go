package cluster

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/raftmq/raftmq/cluster/internal/peer"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/loop"
)

const (
	verifyService = "cluster/verify"
	digestService = "cluster/digest"

	// maxProblems bounds those that are listed for one group.
	maxProblems = 100
)

// The kinds of Problem.
const (
	// ProblemDamaged is a part that fails its own checksums. The node has begun to repair it.
	ProblemDamaged = "damaged"
	// ProblemDiffers is an intact part that is not what most replicas hold. Nothing repairs it.
	ProblemDiffers = "differs"
	// ProblemUnchecked is a replica, or a whole group, that could not be compared.
	ProblemUnchecked = "unchecked"
)

// Verification is the outcome of comparing all replicas.
type Verification struct {
	Groups []GroupVerification `json:"groups"`
	// Metadata is the metadata group, from feature level 2 on.
	Metadata *GroupVerification `json:"metadata,omitempty"`
}

// All returns the groups, and then the metadata group.
func (v Verification) All() []GroupVerification {
	if v.Metadata == nil {
		return v.Groups
	}
	return append(slices.Clip(v.Groups), *v.Metadata)
}

// GroupVerification is the outcome for one group.
type GroupVerification struct {
	Name string `json:"name"`
	// Index is the Raft entry after which the replicas on Nodes were compared.
	Index    uint64    `json:"index"`
	Nodes    []string  `json:"nodes"`
	Segments int       `json:"segments"`
	Queues   int       `json:"queues"`
	Tables   int       `json:"tables"`
	Problems []Problem `json:"problems"`
	// Omitted counts the problems beyond the first 100.
	Omitted int `json:"omitted,omitempty"`
}

// Problem is one finding about one replica.
type Problem struct {
	Kind string `json:"kind"`
	Node string `json:"node,omitempty"`
	// Detail names the part, or says why there was no comparison.
	Detail string `json:"detail"`
}

// Err is nil if every member's replicas are intact and identical, and otherwise lists the problems.
func (v Verification) Err() error {
	var lines []string
	for _, g := range v.All() {
		for _, p := range g.Problems {
			lines = append(lines, fmt.Sprintf("%s %s: %s: %s", g.Name, p.Node, p.Kind, p.Detail))
		}
	}
	if len(lines) == 0 {
		return nil
	}
	return fmt.Errorf("the replicas do not verify: %s", strings.Join(lines, "; "))
}

// Verify has every member read all its messages, queues and state as of one Raft index in each
// group, and compares them. The cluster goes on serving. Findings are in the result, not the error.
func (a *Admin) Verify(ctx context.Context) (Verification, error) {
	return peer.Ask[Verification](ctx, a.call, adminVerify, peer.None{})
}

// verifier compares the replicas of each group at one entry of its log, an fsm.ComparePoint.
type verifier struct {
	*base
	groups *Directory

	held sync.Map // digestRequest to *heldState
}

// verify takes the groups in turn, so that each disk has one reader.
func (v *verifier) verify(ctx context.Context, _ peer.None) (all Verification, _ error) {
	roster := v.roster.Current()
	for _, index := range indexes(roster) {
		if outcome := v.verifyAnywhere(ctx, index); index == fsm.MetadataIndex {
			all.Metadata = &outcome
		} else {
			all.Groups = append(all.Groups, outcome)
		}
	}
	return all, ctx.Err()
}

// verifyAnywhere has the first holder that answers lead the comparison.
func (v *verifier) verifyAnywhere(ctx context.Context, index int) GroupVerification {
	outcome, _, err := askAHolder[GroupVerification](ctx, v.groups, index, verifyService, index)
	if roster := v.roster.Current(); err != nil {
		outcome = GroupVerification{Name: roster.Group(index).Name, Nodes: []string{}}
		outcome.note(ProblemUnchecked, "", err.Error())
	}
	return outcome
}

func (v *verifier) verifyHere(ctx context.Context, index int) (GroupVerification, error) {
	g, err := v.groups.at(index)
	if err != nil {
		return GroupVerification{}, err
	}
	return v.verifyGroup(ctx, g), nil
}

func (v *verifier) verifyGroup(ctx context.Context, g *Group) GroupVerification {
	outcome := GroupVerification{Name: g.name, Nodes: []string{}, Problems: []Problem{}}
	request := digestRequest{Group: g.index, Point: rand.Text()}
	names := g.placement().Holders
	if g.isMetadata() {
		names = v.roster.Current().Names()
	}
	if err := g.commit(ctx, &fsm.ComparePoint{ID: request.Point}); err != nil {
		outcome.note(ProblemUnchecked, "", err.Error())
		return outcome
	}
	digests := make([]replicaDigest, len(names))
	errs := loop.Parallel(names, func(i int, name string) (err error) {
		digests[i], err = peer.Ask[replicaDigest](ctx, v.mesh.To(name), digestService, request)
		return err
	})
	answers := map[string]replicaDigest{}
	for i, name := range names {
		if errs[i] == nil {
			answers[name] = digests[i]
		} else if g.isMetadata() || g.placement().Serves(name) { // or the replica has moved meanwhile
			outcome.note(ProblemUnchecked, name, errs[i].Error())
		}
	}
	outcome.compare(answers)
	return outcome
}

func (v *GroupVerification) note(kind, node, detail string) {
	if len(v.Problems) == maxProblems {
		v.Omitted++
		return
	}
	v.Problems = append(v.Problems, Problem{kind, node, detail})
}

// compare blames, for each part, the replicas that hold no copy of it with more votes than any other.
func (v *GroupVerification) compare(answers map[string]replicaDigest) {
	v.Nodes = append(v.Nodes, slices.Sorted(maps.Keys(answers))...)
	sums := map[string]map[string]string{} // by part, then node
	for _, node := range v.Nodes {
		d := answers[node]
		v.Index, v.Segments, v.Queues, v.Tables = d.Index, len(d.Segments), len(d.Queues), len(d.Tables)
		if d.Damage != "" {
			v.note(ProblemDamaged, node, d.Damage)
		}
		for part, sum := range d.parts() {
			if sums[part] == nil {
				sums[part] = map[string]string{}
			}
			sums[part][node] = sum
		}
	}
	for _, part := range slices.Sorted(maps.Keys(sums)) {
		v.comparePart(part, sums[part])
	}
}

func (v *GroupVerification) comparePart(part string, sums map[string]string) {
	holders := map[string][]string{} // by sum, where "" means that the part is absent
	for _, node := range v.Nodes {
		if sum, present := sums[node]; present && sum == "" {
			v.note(ProblemDamaged, node, part)
		} else {
			holders[sum] = append(holders[sum], node)
		}
	}
	sides := slices.SortedFunc(maps.Values(holders), func(a, b []string) int {
		if len(a) != len(b) {
			return len(b) - len(a)
		}
		return slices.Compare(a, b)
	})
	if len(sides) == 1 || len(sides) > 1 && len(sides[0]) > len(sides[1]) {
		sides = sides[1:]
	}
	for _, node := range slices.Concat(sides...) {
		v.note(ProblemDiffers, node, part)
	}
}

// parts returns each sum under a name for people. An empty sum means damage.
func (d replicaDigest) parts() map[string]string {
	parts := map[string]string{"the Raft index of the comparison": fmt.Sprint(d.Index)}
	for _, s := range d.Segments {
		parts[fmt.Sprintf("commitlog/%020d", s.Start)] = s.Sum
	}
	for _, q := range d.Queues {
		parts[fmt.Sprintf("queue %d of topic %s", q.Queue, q.Topic)] = q.Sum
	}
	for name, sum := range d.Tables {
		parts["table "+name] = sum
	}
	return parts
}
