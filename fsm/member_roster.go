package fsm

import (
	"cmp"
	"maps"
	"slices"

	"github.com/raftmq/raftmq/internal/codec"
)

// Limits on the different ways in which one consumer group's members consume.
const (
	maxVariants     = 256
	maxVariantBytes = 8 << 20
)

// ErrTooManyVariants refuses a Join beyond those limits.
var ErrTooManyVariants = refusal(41, "the members of the consumer group have 256 different sets of subscriptions, or 8 MiB of them; "+
	"give them the same topics and filters, or separate groups")

// roster is a client group with at least one registration.
type roster struct {
	registrations map[string]places // by client
	// variants are in the order of their arrival. At level 1 there is one, into which every Join is merged.
	variants []*variant
	// dissolved is the log's time when a variant last lost its last registration.
	dissolved int64
	// earliest is the lowest version of any subscription that was registered, or 0 if that is not known.
	earliest int64

	// The rest follows from variants. It is replaced, never changed, so readers may keep it.
	ways    []Consumption
	summary Consumption
}

// variant is a way to consume, shared by the registrations that have it. Its versions are their highest.
type variant struct {
	Consumption
	registrations int
}

// place tells apart the registrations of one client id in a client group.
type place struct {
	node string
	twin int32
}

func (p *place) Fields(c *codec.Coder) {
	codec.String(c, &p.node)
	if c.Added(level2, p.twin != 0) {
		codec.Int(c, &p.twin)
	}
}

func (p place) compare(other place) int {
	return cmp.Or(cmp.Compare(p.node, other.node), cmp.Compare(p.twin, other.twin))
}

type places map[place]*occupant

// occupant is what is known of the process in a registration.
type occupant struct {
	Connection
	variant *variant
	// version is the highest among its own subscriptions, or 0 if that is not known.
	version int64
}

func (o *occupant) use(v *variant) {
	if o.variant != nil {
		o.variant.registrations--
	}
	if o.variant = v; v != nil {
		v.registrations++
	}
}

func (r *roster) Fields(c *codec.Coder) {
	perRegistration := c.Added(level2, false)
	if perRegistration {
		codec.Slice(c, &r.variants, codec.Pointer)
		codec.Int(c, &r.dissolved)
		codec.Int(c, &r.earliest)
	} else if c.Decoding() {
		r.variants = []*variant{{}}
	}
	codec.Map(c, &r.registrations, codec.String, func(c *codec.Coder, p *places) {
		codec.MapFunc(c, p, place.compare, codec.Struct, r.codeOccupant)
	})
	if !perRegistration {
		r.variants[0].Fields(c)
	}
	if c.Decoding() {
		r.summarize()
	}
}

func (r *roster) codeOccupant(c *codec.Coder, p **occupant) {
	if c.Decoding() {
		*p = &occupant{}
	}
	o := *p
	o.Fields(c)
	index := max(slices.Index(r.variants, o.variant), 0)
	if c.Added(level2, false) {
		codec.Int(c, &index)
		codec.Int(c, &o.version)
	}
	if index < 0 || index >= len(r.variants) {
		c.Fail("a registration has subscriptions number %d of %d", index, len(r.variants))
	} else if c.Decoding() {
		o.use(r.variants[index])
	}
}

// variantFor returns the variant for a heartbeat's consumption, which it adds if need be.
func (r *roster) variantFor(s *state, latest Consumption) (*variant, error) {
	bytes := latest.bytes()
	for _, v := range r.variants {
		if !s.at(level2) || v.alike(latest) {
			v.Consumption = v.merged(latest)
			return v, nil
		}
		bytes += v.bytes()
	}
	if len(r.variants) >= maxVariants || len(r.variants) > 0 && bytes > maxVariantBytes {
		return nil, ErrTooManyVariants
	}
	if len(r.variants) == 0 && s.at(level2) {
		r.earliest = latest.version()
	}
	v := &variant{Consumption: Consumption{}.merged(latest)}
	r.variants = append(r.variants, v)
	return v, nil
}

// subscribe gives a variant to the registration of a Join, and to the same process's registrations on other nodes,
// where it may never heartbeat again.
func (r *roster) subscribe(s *state, j *Join, v *variant) {
	var version int64
	if s.at(level2) {
		version = j.Consumption.version()
		for _, subscription := range j.Consumption.Subscriptions {
			r.earliest = min(r.earliest, subscription.Version)
		}
	}
	all := r.registrations[j.Registration.Client]
	alone := !all.shared()
	for at, o := range all {
		if at == j.Registration.place() || alone && o.Host() == j.Connection.Host() && o.version <= version {
			o.use(v)
			o.version = version
		}
	}
	r.tidy(s)
}

// tidy drops the variants that no registration has.
func (r *roster) tidy(s *state) {
	before := len(r.variants)
	if r.variants = slices.DeleteFunc(r.variants, func(v *variant) bool { return v.registrations == 0 }); len(r.variants) < before {
		r.dissolved = s.now
	}
	r.summarize()
}

func (r *roster) summarize() {
	r.ways = make([]Consumption, len(r.variants))
	for i, v := range r.variants {
		r.ways[i] = v.Consumption
	}
	r.summary = together(r.ways)
}

// shared reports whether a node has several of the registrations. Addresses say nothing across nodes, since
// one process can reach each from another.
func (p places) shared() bool {
	nodes := make(map[string]bool, len(p))
	for at := range p {
		if nodes[at.node] {
			return true
		}
		nodes[at.node] = true
	}
	return false
}

// member takes the processes from the node that sees most of them.
func (p places) member(client string) Member {
	m, byNode := Member{Client: client}, map[string][]Process{}
	for _, at := range slices.SortedFunc(maps.Keys(p), place.compare) {
		byNode[at.node] = append(byNode[at.node], Process{p[at].Connection, p[at].variant.Consumption})
		if m.Nodes = append(m.Nodes, at.node); len(byNode[at.node]) > len(m.Processes) {
			m.Processes = byNode[at.node]
		}
	}
	m.Nodes = slices.Compact(m.Nodes)
	return m
}
