package cli

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/raftmq/raftmq/internal/notation"
)

// mayBeEmpty names the flags for which an empty text means none, or the default.
var mayBeEmpty = append([]string{"tag", "shard-key"}, overridable...)

// overridable names the flags that say how to connect, which a script may give twice to replace its own.
var overridable = []string{nameServerFlag, "user", "password-file", "secret-file", "tls-ca"}

// refuseIgnored makes cmd, and every command under it, refuse flags that it would drop without a word.
func refuseIgnored(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.VisitAll(func(f *pflag.Flag) {
		switch f.Value.Type() {
		case "string":
			f.Value = &textValue{f.Value, f}
		case "uint":
			f.Value = countValue{f.Value}
		}
	})
	if flags.Lookup("json") != nil && flags.Lookup("raw") != nil {
		cmd.MarkFlagsMutuallyExclusive("json", "raw")
	}
	for _, child := range cmd.Commands() {
		refuseIgnored(child)
	}
}

// textValue names one thing. Its flag may look repeatable, and an unset shell variable would leave it empty.
type textValue struct {
	pflag.Value
	flag *pflag.Flag
}

func (v *textValue) Set(text string) error {
	switch {
	case text == "" && !slices.Contains(mayBeEmpty, v.flag.Name):
		return errors.New("it is empty; give a value, or leave the flag out")
	case v.flag.Changed && text != v.String() && !slices.Contains(overridable, v.flag.Name):
		return fmt.Errorf("it is %q already, and this command takes one", v.String())
	}
	return v.Value.Set(text)
}

// countValue is a bound, which commands take to be absent when it is 0.
type countValue struct{ pflag.Value }

func (v countValue) Set(text string) error {
	count, err := notation.ParseNumber(text, 1, math.MaxInt)
	if err != nil {
		return err
	}
	return v.Value.Set(strconv.Itoa(count))
}
