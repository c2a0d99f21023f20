package filter

import (
	"errors"
	"slices"
	"strings"

	"github.com/raftmq/raftmq/internal/record"
)

// tagSet holds a subscription's tags and the low 32 bits of their hashes, each sorted.
type tagSet struct {
	names  []string
	hashes []int32
}

// parseTags returns nil for an expression that takes every message.
func parseTags(expression string) (*tagSet, error) {
	if whole := trim(expression); whole == "" || whole == "*" {
		return nil, nil
	}
	var set tagSet
	for tag := range strings.SplitSeq(expression, "||") {
		if tag = trim(tag); tag != "" {
			set.names = append(set.names, tag)
			set.hashes = append(set.hashes, int32(record.TagHash(tag)))
		}
	}
	if len(set.names) == 0 {
		return nil, errors.New(`the tag filter names no tag: write "*" or tags such as "TagA || TagB"`)
	}
	slices.Sort(set.names)
	slices.Sort(set.hashes)
	return &set, nil
}

// trim removes what Java's String.trim does, so that broker and client see the same tag.
func trim(s string) string {
	return strings.TrimFunc(s, func(r rune) bool { return r <= ' ' })
}

// String is empty for the set that takes every message.
func (s *tagSet) String() string {
	if s == nil {
		return ""
	}
	return strings.Join(slices.Compact(slices.Clone(s.names)), "||")
}

func (s *tagSet) has(tag string) bool {
	_, found := slices.BinarySearch(s.names, tag)
	return found
}

func (s *tagSet) hasHash(hash int64) bool {
	_, found := slices.BinarySearch(s.hashes, int32(hash))
	return found
}

// Tags returns the tags that a filter names, in order, and none if it takes every tag or is of KindSQL.
func (f *Filter) Tags() []string {
	if f.tags == nil {
		return nil
	}
	return slices.Clone(f.tags.names)
}
