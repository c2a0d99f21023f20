package settings

import (
	"cmp"
	"slices"
)

// Source says why a setting has its value.
type Source string

// The sources.
const (
	FromDefault Source = "default"
	FromFlags   Source = "flags"
	FromSet     Source = "set"
	// Undecided is a stand-in for as long as no majority has agreed.
	Undecided Source = "undecided"
)

// Value returns the cluster's value of a setting, which is empty if it is not set.
//
// While no majority has agreed, nothing is deleted, access control is on if any member asks for it,
// routes stay closed, and any other setting takes its commonest flag.
func (t Table) Value(name string, members []string) (string, Source) {
	if value, ok := t.Set[name]; ok {
		return value, FromSet
	}
	if value, ok := t.Agreed[name]; ok && value != "" {
		return value, FromFlags
	} else if ok {
		return "", FromDefault
	}
	flags := t.flags(name, members)
	for i, flag := range flags {
		flags[i] = meaning(name, flag)
	}
	value, count := commonest(flags)
	switch {
	case 2*count > len(members): // some spell the default out
		return value, FromFlags
	case name == Retention.Name:
		value = forever
	case name == RetentionSize.Name:
		value = RetentionSize.Default
	case name == ACL.Name && slices.Contains(flags, "true"):
		value = "true"
	case name == OpenRoutes.Name:
		value = OpenRoutes.Default
	}
	return value, Undecided
}

// InForce returns the Value of every setting.
func (t Table) InForce(members []string) Texts {
	texts := Texts{}
	for _, name := range Names() {
		texts[name], _ = t.Value(name, members)
	}
	return texts
}

// meaning is alike for values that act alike. Only a retention acts differently for having been set.
func meaning(name, value string) string {
	if name == Retention.Name {
		return value
	}
	e, _ := find(name)
	return cmp.Or(value, e.preset)
}

// Dissent is a flag that neither the cluster nor the other members' flags share. Values are as Describe words them.
type Dissent struct{ Name, Flag, Cluster string }

// Dissents returns those among a member's flags.
func (t Table) Dissents(flags Texts, members []string) (dissents []Dissent) {
	for _, name := range Names() {
		differs := func(value string) bool { return meaning(name, value) != meaning(name, flags[name]) }
		others := t.flags(name, members)
		if agreed, ok := t.Agreed[name]; ok {
			others = []string{agreed}
		}
		if value, _ := t.Value(name, members); differs(value) && slices.ContainsFunc(others, differs) {
			dissents = append(dissents, Dissent{name, Describe(name, flags[name]), Describe(name, value)})
		}
	}
	return dissents
}

// Describe words a value that may be empty.
func Describe(name, value string) string { return cmp.Or(meaning(name, value), "unset") }
