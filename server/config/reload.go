package config

import (
	"reflect"
	"slices"

	"github.com/spf13/pflag"

	"github.com/raftmq/raftmq/internal/settings"
)

// reloadable is the pflag.Value of every setting, whatever its type.
type reloadable interface {
	markGiven()
	differs(other pflag.Value) bool
	take(other pflag.Value)
}

func (v *value[T]) markGiven()             { v.set = true }
func (v *value[T]) take(other pflag.Value) { *v.target = *other.(*value[T]).target }

func (v *value[T]) differs(other pflag.Value) bool {
	return !reflect.DeepEqual(*v.target, *other.(*value[T]).target)
}

// bind returns a copy of s, and the flags that change that copy.
func (s Settings) bind() (*Settings, *pflag.FlagSet) {
	bound := new(Settings)
	flags := bound.Flags()
	*bound = s
	return bound, flags
}

// Loaded is Load on a copy. Called on settings that hold only their parsed flags, it can be repeated as the file changes.
func (s Settings) Loaded(parsed *pflag.FlagSet, environ []string) (_ Settings, warnings []string, err error) {
	next, flags := s.bind()
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Changed = parsed.Changed(f.Name); f.Changed {
			f.Value.(reloadable).markGiven()
		}
	})
	warnings, err = next.Load(flags, environ)
	return *next, warnings, err
}

// Reloaded is what a running node makes of new settings.
type Reloaded struct {
	Settings
	// Applied names the changes that Settings has, and NeedRestart those that it lacks.
	Applied, NeedRestart []string
}

// Reload returns s with those changes in next that a running node can make. It fails if they do not go with the rest.
func (s Settings) Reload(next Settings) (r Reloaded, err error) {
	live := append(settings.Names(), "log-level")
	if s.TLSCert != "" && next.TLSCert != "" {
		live = append(live, "tls-cert", "tls-key")
	}
	merged, flags := s.bind()
	_, wanted := next.bind()
	flags.VisitAll(func(f *pflag.Flag) {
		own, other := f.Value.(reloadable), wanted.Lookup(f.Name).Value
		switch {
		case !own.differs(other) && slices.Contains(s.Given, f.Name) == slices.Contains(next.Given, f.Name):
		case slices.Contains(live, f.Name):
			own.take(other)
			r.Applied = append(r.Applied, f.Name)
		default:
			r.NeedRestart = append(r.NeedRestart, f.Name)
		}
	})
	merged.Given = next.Given
	r.Settings = *merged
	return r, merged.Validate()
}
