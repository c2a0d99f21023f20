package filter

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/raftmq/raftmq/internal/record"
)

// outcome tells the four results of a condition apart, using only Match.
func outcome(t require.TestingT, expression string, properties record.Properties) string {
	for _, probe := range [][2]string{{"%s", "TRUE"}, {"NOT (%s\n)", "FALSE"}, {"(%s\n) IS NULL", "NULL"}} {
		if compile(t, KindSQL, fmt.Sprintf(probe[0], expression)).Match(properties) {
			return probe[1]
		}
	}
	return "failed"
}

func TestSQLOutcomes(t *testing.T) {
	message := props("TAGS=TagA,n=5,f=2.5,neg=-3,big=9007199254740993,s=it's,yes=True,$_x1=订单,empty=")
	for want, expressions := range map[string][]string{
		"TRUE": {
			"TRUE", "TAGS = 'TagA'", "TAGS <> 'taga'", "s = 'it''s'", "$_x1 = '订单'",
			"n = 5", "5 = n", "n = 5L", "n = 5.0", "n = 5.", "n = .5e1", "n = +5", "n = - -5", "neg = -3",
			"n > 4", "n >= 5", "n < 10", "n <= 5", "4 < n", "f > 2.25", "n > f", "2 < 2.5",
			"big > 9007199254740992", "big > 0", "yes = TRUE", "TRUE = yes", "s = FALSE",
			"n BETWEEN 5 AND 5", "neg between -5 and 0", "n BETWEEN f AND 9", "n NOT BETWEEN 6 AND 9", "n NOT BETWEEN 9 AND 1",
			"TAGS IN ('TagC', 'TagA', 'TagB')", "TAGS not in ('TagB')",
			"TAGS CONTAINS 'ag'", "TAGS STARTSWITH 'Ta'", "TAGS ENDSWITH 'gA'", "TAGS NOT STARTSWITH 'ag'",
			"gone IS NULL", "empty IS NULL", "tags IS NULL", "n Is Not Null",
			"gone = 1 OR n = 5", "n = 5 OR s > 1", "TRUE OR TRUE AND FALSE", "n > 1 = TRUE",
			"n BETWEEN 1 AND 9 AND f = 2.5", "n /* a\n*note* */ =\r\n\t5 -- another", "n=5--5",
			"gone = lost", "'x' <> gone",
		},
		"FALSE": {
			"FALSE", "n = '5.0'", "n > 5", "n < 5", "n <> 5", "n = TRUE", "1 = TRUE", "yes",
			"n BETWEEN 6 AND 9", "n NOT BETWEEN 5 AND 9", "n BETWEEN gone AND 4", "TAGS IN ('Tag')", "TAGS NOT IN ('TagA')",
			"TAGS ENDSWITH 'ag'", "TAGS NOT CONTAINS 'ag'", "TAGS CONTAINS ''", "TAGS NOT CONTAINS ''",
			"gone CONTAINS 'x'", "gone NOT CONTAINS 'x'", "n = gone",
			"gone = 1 AND FALSE", "FALSE AND s > 1", "(TRUE OR TRUE) AND FALSE", "NOT TRUE = 'true'",
		},
		"NULL": {
			"NULL", "gone", "gone = 1", "gone <> 1", "gone > 1", "1 > gone", "-n = -5",
			"gone BETWEEN 1 AND 2", "gone NOT BETWEEN 1 AND 2", "n BETWEEN 1 AND gone", "gone IN ('x')", "gone NOT IN ('x')",
			"gone = 1 OR FALSE", "TRUE AND gone = 1",
		},
		"failed": {
			"s = 1", "s <> 1", "f > 2", "s > 1.5", "s > n", "s BETWEEN 1 AND 2", "n BETWEEN 1 AND s",
			"s > 1 OR TRUE", "gone = 1 AND s > 1", "TRUE = (s > 1)",
		},
	} {
		for _, expression := range expressions {
			require.Equal(t, want, outcome(t, expression, message), expression)
		}
	}
}

func TestSQLNeedsPropertiesAndPassesEveryTagHash(t *testing.T) {
	f := compile(t, KindSQL, "TAGS = 'TagA'")
	require.True(t, f.NeedsProperties())
	require.True(t, f.MatchTagHash(1))
}

func TestSQLErrorsGiveThePositionAndTheCause(t *testing.T) {
	for expression, want := range map[string]string{
		"":                           "character 1: expected a property name or a value but found the end",
		"*":                          "character 1: there is no arithmetic or wildcard",
		"a != 1":                     "character 3: write <> instead of !=",
		"a == 1":                     "character 3: write = instead of ==",
		"a = 1 && b = 2":             "character 7: write AND",
		"a = 1 || b = 2":             "character 7: write OR",
		`a = "x"`:                    "character 5: strings take single quotes",
		"a = 'x":                     "character 5: the string has no closing quote",
		"a = 1 /* x":                 "character 7: the comment has no closing */",
		"a like 'x%'":                "character 3: there is no LIKE",
		"a NOT LIKE 'x%'":            "character 7: there is no LIKE",
		"a = '订单' ; b":               "character 10: unexpected character ';'",
		"\ufeffa = 1":                `character 1: unexpected character '\ufeff'`,
		"a + 1 > 2":                  `character 3: expected an operator or the end but found "+"`,
		"a = 1 b = 2":                `character 7: expected an operator or the end but found "b"`,
		"(a = 1":                     "character 7: expected ) but found the end",
		"a = 1 AND":                  "character 10: expected a property name or a value",
		"a IS 'x'":                   `character 6: expected NULL but found the string "x"`,
		"a = NULL":                   "character 5: NULL cannot be compared",
		"a > 'x'":                    "character 5: only numbers and properties",
		"a BETWEEN 'a' AND 'b'":      "character 11: only numbers and properties",
		"1 < a < 3":                  "character 1: only numbers and properties",
		"NOT a > 1":                  "write NOT (a > 1)",
		"a BETWEEN 2 AND -1.5":       "character 11: the bounds of BETWEEN are reversed",
		"a IN ()":                    "character 7: expected a string in single quotes",
		"a IN (1, 2)":                "character 7: expected a string in single quotes",
		"'a' IN ('a')":               "character 1: IN must follow a property name",
		"a NOT NULL":                 "character 7: expected BETWEEN, IN,",
		"a = 1 OR 2":                 "character 10: expected a condition",
		"'x'":                        "character 1: expected a condition",
		"a = 99999999999999999999":   "character 5: the number",
		"a > 1e999":                  "character 5: the number",
		strings.Repeat("(", 60_000):  "character 65: nested more than 64 deep",
		strings.Repeat("NOT ", 9000): "nested more than 64 deep",
	} {
		_, err := Compile(KindSQL, expression)
		require.ErrorContains(t, err, want, "%.40s", expression)
	}
}

func TestSQLLimitsAreExact(t *testing.T) {
	for limit, build := range map[int]func(n int) string{
		maxDepth:     func(n int) string { return strings.Repeat("(", n) + "a = 'x'" + strings.Repeat(")", n) },
		maxOperators: func(n int) string { return strings.Repeat("FALSE OR ", n-1) + "a = 'x'" },
		maxListItems: func(n int) string { return "a IN (" + strings.Repeat("'y', ", n-1) + "'x')" },
	} {
		require.True(t, compile(t, KindSQL, build(limit)).Match(props("a=x")))
		_, err := Compile(KindSQL, build(limit+1))
		require.ErrorContains(t, err, fmt.Sprint("more than ", limit))
	}
}

func TestSQLReadsManyProperties(t *testing.T) {
	var terms, pairs []string
	for i := range 40 {
		terms, pairs = append(terms, fmt.Sprintf("p%d = %d", i, i)), append(pairs, fmt.Sprintf("p%d=%d", i, i))
	}
	f := compile(t, KindSQL, strings.Join(terms, " AND "))
	require.True(t, f.Match(props(strings.Join(pairs, ","))))
	require.False(t, f.Match(props(strings.Join(pairs[:39], ","))))
}

// condition is SQL text with its value in Kleene's logic: -1 FALSE, 0 NULL, 1 TRUE.
type condition struct {
	text    string
	value   int
	binding int // 0 for OR, 1 for AND, 2 for anything tighter
}

func (c condition) within(binding int) string {
	if c.binding < binding {
		return "(" + c.text + ")"
	}
	return c.text
}

func drawCondition(t *rapid.T, message map[string]int, depth int) condition {
	if depth == 0 {
		return drawComparison(t, message)
	}
	a, b := drawCondition(t, message, depth-1), drawCondition(t, message, rapid.IntRange(0, depth-1).Draw(t, "depth"))
	return rapid.SampledFrom([]condition{
		{a.text + " OR " + b.text, max(a.value, b.value), 0},
		{a.within(1) + " and " + b.within(1), min(a.value, b.value), 1},
		{"NOT (" + a.text + ")", -a.value, 2},
	}).Draw(t, "condition")
}

func drawComparison(t *rapid.T, message map[string]int) condition {
	name, k := rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "name"), rapid.IntRange(-3, 3).Draw(t, "k")
	v, present := message[name]
	comparison := func(holds bool, format string, args ...any) condition {
		c := condition{text: name + fmt.Sprintf(format, args...), binding: 2}
		if present {
			c.value = map[bool]int{true: 1, false: -1}[holds]
		}
		return c
	}
	return rapid.SampledFrom([]condition{
		comparison(v == k, " = %d", k),
		comparison(v != k, " <> '%d'", k),
		comparison(v < k, " < %d.0", k),
		comparison(v <= k, "<=%d", k),
		comparison(v > k, " > %dL", k),
		comparison(v >= k, " >= %d", k),
		comparison(k <= v && v <= k+2, " BETWEEN %d AND %d", k, k+2),
		comparison(v < k || v > k+2, " NOT BETWEEN %d AND %d", k, k+2),
		comparison(v == k || v == 0, " IN ('%d', '0')", k),
		comparison(v != k, " NOT IN ('%d')", k),
	}).Draw(t, "comparison")
}

func TestSQLFollowsThreeValuedLogic(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		message := rapid.MapOf(rapid.SampledFrom([]string{"a", "b", "c"}), rapid.IntRange(-3, 3)).Draw(t, "message")
		var properties record.Properties
		for name, v := range message {
			properties = properties.With(name, fmt.Sprint(v))
		}
		for depth := range 5 {
			c := drawCondition(t, message, depth)
			require.Equal(t, []string{"FALSE", "NULL", "TRUE"}[c.value+1], outcome(t, c.text, properties), c.text)
		}
	})
}

func FuzzSQL(f *testing.F) {
	f.Add("a NOT BETWEEN -1 AND 2.5e0 or not (b in ('x','it''s')) /* c */ AND c is not null -- d", "a\x015\x02b\x01x")
	f.Add("a STARTSWITH 'x' = TRUE and -b <> 5L", "a\x01xy")
	f.Fuzz(func(t *testing.T, expression, properties string) {
		filter, err := Compile(KindSQL, expression)
		if err != nil {
			require.Regexp(t, `^(SQL92 filter, character \d+: .+|the filter's .+)$`, err.Error())
			return
		}
		// The negation compiles unless it is over a limit, and never matches as well.
		opposite, err := Compile(KindSQL, "NOT ("+expression+"\n)")
		if err != nil {
			require.Regexp(t, "more than|over the limit", err.Error())
			return
		}
		matches, oppositeMatches := filter.Match(record.Properties(properties)), opposite.Match(record.Properties(properties))
		require.False(t, matches && oppositeMatches)
	})
}

const typicalSQL = "TAGS IN ('TagA', 'TagB') AND amount BETWEEN 10 AND 500 AND region <> 'eu'"

func BenchmarkSQLCompile(b *testing.B) {
	for name, expression := range map[string]string{"typical": typicalSQL, "largest": strings.Repeat("a IN ('x','x','x','x','x','x','x','x','x','x','x','x') OR ", 1000) + "TRUE"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				compile(b, KindSQL, expression)
			}
		})
	}
}

func BenchmarkSQLMatch(b *testing.B) {
	f := compile(b, KindSQL, typicalSQL)
	message := props("UNIQ_KEY=7F0000010001000000000000000000AB,WAIT=true,TAGS=TagB,amount=120,region=us,CLUSTER=DefaultCluster")
	b.ReportAllocs()
	for b.Loop() {
		if !f.Match(message) {
			b.Fatal("no match")
		}
	}
}
