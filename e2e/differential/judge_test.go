//go:build java

package differential

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/transport"
)

func TestOnlyPinnedDifferencesPass(t *testing.T) {
	for name, c := range map[string]struct {
		ours   answer
		pinned []string
		faults []string
	}{
		"the same":         {answer{"offset": "1"}, nil, nil},
		"pinned":           {answer{"offset": "2"}, []string{"off*: 1 | 2"}, nil},
		"another value":    {answer{"offset": "2"}, nil, []string{"not listed: offset: 1 | 2"}},
		"a missing field":  {answer{}, nil, []string{"not listed: offset: 1 | -"}},
		"an empty field":   {answer{"offset": "1", "more": ""}, nil, []string{`not listed: more: - | ""`}},
		"mended":           {answer{"offset": "1"}, []string{"offset: 1 | 2"}, []string{"listed, but does not occur: offset: 1 | 2"}},
		"not as is pinned": {answer{"offset": "3"}, []string{"offset: 1 | 2"}, []string{"not listed: offset: 1 | 3", "listed, but does not occur: offset: 1 | 2"}},
	} {
		theirs := &row{Command: &transport.Command{}, answer: answer{"offset": "1"}}
		faults, _ := judge(theirs.differs("an entry", c.pinned...), &row{answer: c.ours})
		require.Equal(t, c.faults, faults, name)
	}
}
