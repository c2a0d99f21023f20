// Package filter decides which messages a subscription receives, by tag or by
// a SQL92 condition on their properties. docs/filters.md describes both.
package filter

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/raftmq/raftmq/internal/record"
)

// The kinds of expression, as clients name them.
const (
	KindTag = "TAG"
	KindSQL = "SQL92"
)

// maxExpressionBytes bounds an expression of either kind.
const maxExpressionBytes = 64 << 10

// Filter is a compiled expression. It is immutable, so it may be shared.
// The zero value matches everything.
type Filter struct {
	tags *tagSet
	sql  *selector
	// canonical is the same for expressions that differ only in the order or spacing of their tags.
	canonical string
	others    []*Filter
	exact     bool
}

// Compile parses an expression. An empty kind means KindTag.
func Compile(kind, expression string) (*Filter, error) {
	if len(expression) > maxExpressionBytes {
		return nil, fmt.Errorf("the filter's %d bytes are over the limit of %d", len(expression), maxExpressionBytes)
	}
	expression = strings.Clone(expression) // the filter keeps parts of it, and must not pin a request
	switch kind {
	case "", KindTag:
		tags, err := parseTags(expression)
		if err != nil {
			return nil, err
		}
		return &Filter{tags: tags, canonical: tags.String()}, nil
	case KindSQL:
		sql, err := parseSQL(expression)
		if err != nil {
			return nil, err
		}
		return &Filter{sql: sql, canonical: expression}, nil
	}
	return nil, fmt.Errorf("unknown filter type %.40q: use %s or %s", kind, KindTag, KindSQL)
}

// String returns the expression in a standard spelling.
func (f *Filter) String() string { return cmp.Or(f.canonical, "*") }

// Same reports whether two filters are known to match the same messages.
func (f *Filter) Same(other *Filter) bool {
	return (f.sql == nil) == (other.sql == nil) && f.canonical == other.canonical
}

// WithOthers returns f with the filters of other consumers, who would never see what f passes over.
func (f *Filter) WithOthers(others []*Filter) *Filter {
	if len(others) == 0 || f.tags == nil && f.sql == nil {
		return f
	}
	combined := *f
	combined.others = others
	return &combined
}

// Exact returns f for a client that may not compare the tag itself, so that two tags with one hash stay apart.
func (f *Filter) Exact() *Filter {
	if f.tags == nil {
		return f
	}
	exact := *f
	exact.exact = true
	return &exact
}

// MatchTagHash reports whether a message with this ConsumeQueue tag code may match, or match one of the others.
func (f *Filter) MatchTagHash(hash int64) bool {
	return f.tags == nil || f.tags.hasHash(hash) || slices.ContainsFunc(f.others, func(other *Filter) bool { return other.MatchTagHash(hash) })
}

// NeedsProperties reports whether a message that passes MatchTagHash must also
// pass Match. A plain tag filter need not, since Remoting clients compare the tag itself.
func (f *Filter) NeedsProperties() bool { return f.sql != nil || f.exact || f.HasOthers() }

// HasOthers reports whether WithOthers has added any filter.
func (f *Filter) HasOthers() bool { return f.others != nil }

// MatchOthers reports whether a message with these properties matches one of the filters given to WithOthers.
func (f *Filter) MatchOthers(properties record.Properties) bool {
	return slices.ContainsFunc(f.others, func(other *Filter) bool { return other.Match(properties) })
}

// Match reports whether a message with these properties matches.
func (f *Filter) Match(properties record.Properties) bool {
	if f.sql != nil {
		return f.sql.match(properties)
	}
	return f.tags == nil || f.tags.has(properties.Get(record.PropTags))
}
