package fsm

import "github.com/raftmq/raftmq/internal/codec"

func init() { defineMetadataCommand[PutGRPCAddress](51, level2) }

// addressTable has each node's gRPC address. Clients start afresh whenever a route's list of addresses
// changes, so every node must know the same ones, also of nodes that are down.
type addressTable map[string]string

func (t *addressTable) Fields(c *codec.Coder) { codec.Map(c, t, codec.String, codec.String) }

// PutGRPCAddress says where gRPC clients reach a node, or with no address that they cannot.
type PutGRPCAddress struct{ Node, Address string }

// Fields implements codec.Value.
func (p *PutGRPCAddress) Fields(c *codec.Coder) {
	codec.String(c, &p.Node)
	codec.String(c, &p.Address)
}

func (p *PutGRPCAddress) apply(s *state) (codec.Value, error) {
	if p.Address == "" {
		delete(s.grpcAddresses, p.Node)
	} else {
		put(&s.grpcAddresses, p.Node, p.Address)
	}
	return nil, nil
}

// GRPCAddress returns where gRPC clients reach a node, or "".
func (v MetadataView) GRPCAddress(node string) string {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.state.grpcAddresses[node]
}
