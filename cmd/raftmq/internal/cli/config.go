package cli

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/raftmq/raftmq/internal/api"
	"github.com/raftmq/raftmq/internal/settings"
)

const configRoute = "/config"

func configCommand() *cobra.Command {
	list := withAPI(&cobra.Command{
		Use:   "list",
		Short: "Show the cluster's settings, and each node's flags",
		Args:  arguments(0),
	}, "", func(call *apiCall) error {
		return showAnswer(call, http.MethodGet, configRoute, nil, func(config api.Config) []table { return []table{settingTable(config.Settings)} })
	})
	get := withAPI(&cobra.Command{
		Use:   "get NAME",
		Short: "Print the value of one setting",
		Args:  arguments(0, "NAME"),
	}, "", func(call *apiCall) error {
		return showAnswer(call, http.MethodGet, configRoute+call.item, nil, func(s api.Setting) []table { return []table{{{s.Value}}} })
	})
	set := withAPI(&cobra.Command{
		Use:   "set NAME=VALUE...",
		Short: "Change settings on the running cluster",
		Long: `Change settings on the running cluster: all of them, or none. Names and values are
those of the flags. A value stands until it is set again or unset, or until the
flags of a majority of the nodes change to another.`,
		Example: `  raftmq config set retention 30d
  raftmq config set max-message-size=8MiB auto-create-topics=false`,
		Args: arguments(-1, "NAME=VALUE"),
	}, "", func(call *apiCall) error {
		changes, err := assignments(call.Flags().Args())
		if err != nil {
			return err
		}
		return changeSettings(call, changes)
	})
	unset := withAPI(&cobra.Command{
		Use:   "unset NAME...",
		Short: "Go back to the nodes' flags, or to the default",
		Args:  arguments(-1, "NAME"),
	}, "", func(call *apiCall) error {
		changes := map[string]*string{}
		for _, name := range call.Flags().Args() {
			changes[name] = nil
		}
		return changeSettings(call, changes)
	})
	for _, cmd := range []*cobra.Command{get, set, unset} {
		cmd.ValidArgsFunction = cobra.FixedCompletions(settings.Names(), cobra.ShellCompDirectiveNoFileComp)
	}
	return parentCommand("config", "Show and change the cluster's settings", list, get, set, unset)
}

// assignments reads NAME=VALUE pairs, or one NAME and its VALUE.
func assignments(args []string) (map[string]*string, error) {
	if len(args) == 2 && !strings.Contains(args[0], "=") {
		args = []string{args[0] + "=" + args[1]}
	}
	changes := map[string]*string{}
	for _, arg := range args {
		name, value, found := strings.Cut(arg, "=")
		if !found {
			return nil, usageError("%q has no value; write NAME=VALUE, and put a value that has spaces in quotes", arg)
		}
		if changes[name] != nil {
			return nil, usageError("%q is given twice; remove one", name)
		}
		changes[name] = &value
	}
	return changes, nil
}

func changeSettings(call *apiCall, changes map[string]*string) error {
	return showAnswer(call, http.MethodPatch, configRoute, changes, func(config api.Config) []table {
		return []table{settingTable(slices.DeleteFunc(slices.Clone(config.Settings), func(s api.Setting) bool {
			_, named := changes[s.Name]
			return !named
		}))}
	})
}

func settingTable(all []api.Setting) table {
	rows := table{{"SETTING", "SOURCE", "FLAGS", "VALUE"}}
	for _, s := range all {
		nodes := map[string][]string{}
		for _, node := range slices.Sorted(maps.Keys(s.Flags)) {
			nodes[s.Flags[node]] = append(nodes[s.Flags[node]], node)
		}
		var flags []string
		for value, names := range nodes {
			flags = append(flags, strings.Join(names, ",")+": "+value)
		}
		slices.Sort(flags)
		rows = append(rows, []any{s.Name, s.Source, cmp.Or(strings.Join(flags, "; "), "-"), s.Value})
	}
	return rows
}
