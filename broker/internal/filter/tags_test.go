package filter

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/record"
)

// props reads "a=1,b=2".
func props(s string) record.Properties {
	return record.Properties(strings.NewReplacer("=", "\x01", ",", "\x02").Replace(s))
}

func compile(t require.TestingT, kind, expression string) *Filter {
	f, err := Compile(kind, expression)
	require.NoError(t, err, expression)
	return f
}

func TestTagExpressions(t *testing.T) {
	for _, c := range []struct {
		expression, tag string
		want            bool
	}{
		{"", "", true},
		{"*", "TagA", true},
		{" * ", "", true},
		{"TagA", "TagA", true},
		{"TagA", "taga", false},
		{"TagA", "", false},
		{"TagB||TagA", "TagA", true},
		{" TagA ||\tTagB\r\n", "TagB", true},
		{"TagA || || ", "", false},
		{"TagA|TagB", "TagA", false},
		{"TagA || *", "TagB", false},
		{"two words", "two words", true},
		{"订单 || 😀", "😀", true},
		{"order-created", "order-created", true},
	} {
		for _, kind := range []string{"", KindTag} {
			f := compile(t, kind, c.expression)
			require.False(t, f.NeedsProperties())
			require.Equal(t, c.want, f.MatchTagHash(record.TagHash(c.tag)), c)
			require.Equal(t, c.want, f.Match(props("TAGS="+c.tag)), c)
		}
	}
}

func TestTagHashComparesLow32Bits(t *testing.T) {
	f := compile(t, KindTag, "order-created")
	require.True(t, f.MatchTagHash(-392709271))
	require.True(t, f.MatchTagHash(1<<32-392709271))
}

func TestMatchSeparatesTagsWithOneHash(t *testing.T) {
	f := compile(t, KindTag, "Aa")
	require.True(t, f.MatchTagHash(record.TagHash("BB")))
	require.False(t, f.Match(props("TAGS=BB")))
}

func TestUnusableFiltersAreRefused(t *testing.T) {
	_, err := Compile(KindTag, " || ")
	require.ErrorContains(t, err, "names no tag")
	_, err = Compile("CLASS", "x")
	require.ErrorContains(t, err, `unknown filter type "CLASS"`)
	_, err = Compile(KindTag, strings.Repeat("x", maxExpressionBytes+1))
	require.ErrorContains(t, err, "over the limit of 65536")
}
