package settings

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/raftmq/raftmq/internal/codec"
)

// TestMain fixes the property tests' seed. -rapid.seed overrides it.
func TestMain(m *testing.M) {
	if flag.Set("rapid.seed", "1") != nil || flag.Set("rapid.checks", "500") != nil {
		panic("rapid has other flags")
	}
	os.Exit(m.Run())
}

// world is a cluster whose nodes have one flag, the retention.
type world struct {
	id    string
	flags map[string]string
	table Table
}

func newWorld(flags ...string) *world {
	w := &world{id: "first", flags: map[string]string{}}
	for i, flag := range flags {
		w.flags[fmt.Sprint("n", i+1)] = flag
	}
	w.report(w.members()...)
	return w
}

func (w *world) members() []string { return slices.Sorted(maps.Keys(w.flags)) }

func (w *world) report(nodes ...string) {
	reports := map[string]Texts{}
	for _, node := range nodes {
		reports[node] = Texts{"retention": w.flags[node]}
	}
	stored := w.table.Report(w.id, w.members(), reports)
	w.table = Table{}
	if err := codec.Decode(codec.Append(nil, &stored), &w.table); err != nil {
		panic(err)
	}
}

func (w *world) start(node, flag string) {
	w.flags[node] = flag
	w.report(node)
}

func (w *world) set(value string) { w.table = w.table.Change(Texts{"retention": value}, w.members()) }

func (w *world) restore(node, flag string) {
	w.id, w.flags = w.id+"'", map[string]string{}
	w.start(node, flag)
}

func (w *world) value() string {
	value, _ := w.table.Value("retention", w.members())
	return value
}

func (w *world) holders(flag string) (count int) {
	for _, held := range w.flags {
		if held == flag {
			count++
		}
	}
	return count
}

func (w *world) isMajority(flag string) bool { return 2*w.holders(flag) > len(w.flags) }

var drawFlag = rapid.SampledFrom([]string{"", "2s", "30d"})

func TestTheLaterOfAMajorityAndAnAdministratorStands(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		agreed := drawFlag.Draw(t, "founding flag")
		w, want := newWorld(slices.Repeat([]string{agreed}, rapid.IntRange(1, 5).Draw(t, "nodes"))...), agreed
		t.Repeat(map[string]func(*rapid.T){
			"restart": func(t *rapid.T) {
				nodes, flag := rapid.SliceOfN(rapid.SampledFrom(w.members()), 1, 3).Draw(t, "nodes"), drawFlag.Draw(t, "flag")
				for _, node := range nodes {
					w.flags[node] = flag
				}
				if w.report(nodes...); w.isMajority(flag) && flag != agreed {
					agreed, want = flag, flag
				}
			},
			"set": func(t *rapid.T) {
				want = rapid.SampledFrom([]string{"2s", "7d"}).Draw(t, "value")
				w.set(want)
			},
			"unset": func(*rapid.T) {
				want = agreed
				w.set("")
			},
			"": func(t *rapid.T) {
				require.Equal(t, want, w.value())
				for _, flag := range w.flags {
					named := len(w.table.Dissents(Texts{"retention": flag}, w.members())) > 0
					require.Equal(t, flag != want && flag != agreed, named, "whether %q is named", flag)
				}
			},
		})
	})
}

func TestOnlyAFlagThatCompletesAMajorityChangesASetting(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(slices.Repeat([]string{drawFlag.Draw(t, "founding flag")}, rapid.IntRange(1, 5).Draw(t, "nodes"))...)
		want, joined := w.value(), 0
		member := func(t *rapid.T) string { return rapid.SampledFrom(w.members()).Draw(t, "node") }
		t.Repeat(map[string]func(*rapid.T){
			"restart alike": func(t *rapid.T) { w.report(member(t)) },
			"restart with another flag": func(t *rapid.T) {
				node, flag := member(t), drawFlag.Draw(t, "flag")
				changed := w.flags[node] != flag && (flag != "" || !w.isMajority(""))
				if w.start(node, flag); changed && (len(w.flags) == 1 || w.isMajority(flag) && w.value() == flag) {
					want = flag
				}
			},
			"join without flags": func(*rapid.T) {
				joined++
				w.start(fmt.Sprint("joiner", joined), "")
			},
			"leave": func(t *rapid.T) {
				if len(w.flags) > 1 {
					delete(w.flags, member(t))
					w.report(w.members()...)
				}
			},
			"restore without flags": func(t *rapid.T) { w.restore(rapid.SampledFrom([]string{"n1", "new"}).Draw(t, "name"), "") },
			"recover": func(t *rapid.T) {
				node := member(t)
				w.restore(node, w.flags[node])
			},
			"set": func(*rapid.T) {
				want = "7d"
				w.set(want)
			},
			"": func(t *rapid.T) { require.Equal(t, want, w.value()) },
		})
	})
}

func TestFlagsThatComeWithANewNode(t *testing.T) {
	w := newWorld("30d", "30d", "30d")
	w.set("7d")
	w.restore("new", "30d")
	require.Equal(t, "7d", w.value(), "the flag is the one that was set aside")
	w.restore("newer", "1h")
	require.Equal(t, "1h", w.value())
	w.start("n2", "2h")
	require.Equal(t, "1h", w.value())
	w.start("n3", "2h")
	require.Equal(t, "2h", w.value())
}

func TestOneNodeChangesNothingByAgreeingWithThoseThatJoinedWithoutAFlag(t *testing.T) {
	w := newWorld("30d")
	w.start("n2", "")
	w.start("n3", "")
	w.start("n1", "")
	require.Equal(t, "30d", w.value())
	w.set("60d")
	w.start("n3", "2s")
	w.start("n3", "")
	require.Equal(t, "60d", w.value())
	w.set("")
	require.Empty(t, w.value())
}

func TestFoundersThatDisagreeTakeTheSafeSide(t *testing.T) {
	members := []string{"n1", "n2", "n3"}
	odd := Texts{"retention": "2s", "retention-size": "1GiB", "acl": "", "max-message-size": "1KiB"}
	usual := Texts{"retention": "", "retention-size": "", "acl": "true", "max-message-size": ""}
	table := Table{}.Report("id", members, map[string]Texts{"n1": odd, "n2": usual})
	values := Defaults().With(table.InForce(members))
	require.True(t, values.ACL && values.RetentionSet && values.Retention == 0 && values.RetentionBytes == 0, "%+v", values)

	table = table.Change(Texts{"max-message-size": "8MiB"}, members).Report("id", members, map[string]Texts{"n3": usual})
	want := Defaults()
	want.ACL, want.MaxMessageBytes = true, 8<<20
	require.Equal(t, want, Defaults().With(table.InForce(members)))
	require.Equal(t, []Dissent{
		{"retention", "2s", "unset"}, {"retention-size", "1GiB", "0"}, {"max-message-size", "1KiB", "8MiB"}, {"acl", "false", "true"},
	}, table.Dissents(odd, members))
	require.Empty(t, table.Dissents(usual, members))
}

func TestAccessControlThatWonATieOutlastsTheStrictNode(t *testing.T) {
	lax := map[string]Texts{"n2": {"acl": ""}}
	tied := Table{}.Report("id", []string{"n1", "n2"}, map[string]Texts{"n1": {"acl": "true"}, "n2": lax["n2"]})
	for _, cluster := range []string{"id", "restored"} {
		left := []string{"n2"}
		require.True(t, Defaults().With(tied.Report(cluster, left, lax).InForce(left)).ACL, cluster)
	}
	both := []string{"n1", "n2"}
	require.False(t, Defaults().With(tied.Report("id", both, map[string]Texts{"n1": {"acl": ""}}).InForce(both)).ACL, "once its flag is dropped")
}

func TestADefaultThatIsSpeltOutIsSet(t *testing.T) {
	values := Defaults()
	require.Equal(t, []string{""}, slices.Compact(slices.Collect(maps.Values(values.Flags(nil)))))
	values.RetentionSet = true
	flags := values.Flags([]string{"acl"})
	require.Equal(t, []string{"72h", "false"}, []string{flags["retention"], flags["acl"]})
	require.Equal(t, values, Defaults().With(flags))
}

func TestBadValuesNameTheSettingAndTheFix(t *testing.T) {
	for assignment, want := range map[string]string{
		"retention=7":              "retention: \"7\" is not a duration: write it like",
		"retention=10ms":           "use 1s or more",
		"retention=":               "write it like",
		"max-message-size=16MiB":   "use 1KiB to 15MiB",
		"delay-levels=":            "cannot be empty",
		"delay-levels=1s 0s":       "use 1ms to 366d",
		"transaction-max-checks=0": "from 1 to 100000",
		"acl=maybe":                "neither true nor false",
		"bind=::":                  "a node's own",
		"delay-levels=" + strings.Repeat("1s ", MaxDelayLevels+1): "at most 1000",
		"retention=" + strings.Repeat("1s", maxTextBytes):         "give at most",
	} {
		name, value, _ := strings.Cut(assignment, "=")
		_, err := Normalize(name, value)
		require.ErrorContains(t, err, want, "%.40s", assignment)
	}
}

func FuzzNormalize(f *testing.F) {
	for _, text := range []string{"1d12h", "1.5KiB", "1s,90s; 1.5ms", "YES", "forever", "15"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, name := range Names() {
			if stored, err := Normalize(name, text); err == nil {
				require.Equal(t, stored, Defaults().With(Texts{name: stored}).Texts()[name], "what is stored is what is used")
			}
		}
	})
}

func TestRoutesStayClosedUntilAMajorityOpensThem(t *testing.T) {
	members := []string{"n1", "n2", "n3"}
	table := Table{}.Report("c", members, map[string]Texts{"n1": {OpenRoutes.Name: "true"}})
	require.False(t, Defaults().With(table.InForce(members)).OpenRoutes)
	table = table.Report("c", members, map[string]Texts{"n2": {OpenRoutes.Name: "true"}})
	require.True(t, Defaults().With(table.InForce(members)).OpenRoutes)
}
