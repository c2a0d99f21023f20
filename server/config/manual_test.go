package config

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite the table of settings in the manual")

const (
	manualFile  = "../../docs/configuration.md"
	tableHeader = "| Setting | Takes | Default | Meaning |\n|---|---|---|---|\n"
)

func readManual(t *testing.T) string {
	manual, err := os.ReadFile(manualFile)
	require.NoError(t, err)
	return strings.ReplaceAll(string(manual), "\r\n", "\n")
}

func TestManualListsEverySetting(t *testing.T) {
	table := tableHeader
	new(Settings).Flags().VisitAll(func(f *pflag.Flag) {
		preset := ""
		if f.DefValue != "" {
			preset = "`" + f.DefValue + "`"
		}
		table += fmt.Sprintf("| `%s` | %s | %s | %s |\n", f.Name, f.Value.Type(), preset, f.Usage)
	})
	manual := readManual(t)
	listed := regexp.MustCompile(regexp.QuoteMeta(tableHeader) + `(\|.*\n)*`).FindString(manual)
	require.NotEmpty(t, listed)
	if *update {
		require.NoError(t, os.WriteFile(manualFile, []byte(strings.Replace(manual, listed, table, 1)), 0o600))
		return
	}
	require.Equal(t, table, listed, "run: go test ./server/config -update")
}

func TestManualExamplesAreValid(t *testing.T) {
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(readManual(t), -1)
	require.NotEmpty(t, examples)
	for _, example := range examples {
		var s Settings
		require.NoError(t, loadYAML(s.Flags(), []byte(example[1]), func(string, int) {}))
		require.NoError(t, s.Validate())
	}
}
