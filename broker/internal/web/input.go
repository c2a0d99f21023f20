package web

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/internal/strictjson"
)

// query is the parameters that a route takes: any of the common ones, and those of one selector.
type query struct {
	common []string
	// A selector's first parameter is needed with the others.
	selectors [][]string
}

// checkInput refuses whatever in a request its route would not read.
func (r *request) checkInput(route route) error {
	if route.body == nil {
		var given map[string]any
		if strictjson.Decode(r.body, &given) != nil || len(given) > 0 {
			return core.Invalid.Errorf("%s %s takes no body", route.method, route.path)
		}
	}
	return route.query.check(r.URL.RawQuery)
}

func (q query) check(raw string) error {
	given, err := url.ParseQuery(raw)
	if err != nil {
		return core.Invalid.Errorf("the query is malformed: %.100s", err)
	}
	known := slices.Concat(q.common, slices.Concat(q.selectors...))
	for _, name := range slices.Sorted(maps.Keys(given)) {
		switch {
		case !slices.Contains(known, name):
			return core.Invalid.Errorf("unknown parameter %.60q; this route takes %s", name, cmp.Or(strings.Join(known, ", "), "none"))
		case len(given[name]) > 1 || given.Get(name) == "":
			return core.Invalid.Errorf("give the parameter %s one value", name)
		}
	}
	chosen := ""
	for _, selector := range q.selectors {
		switch i := slices.IndexFunc(selector, given.Has); {
		case i < 0:
		case i > 0:
			return core.Invalid.Errorf("the parameter %s needs %s", selector[i], selector[0])
		case chosen != "":
			return core.Invalid.Errorf("give either %s or %s", chosen, selector[0])
		default:
			chosen = selector[0]
		}
	}
	return nil
}

func (r *request) decode(into any) error {
	if err := strictjson.Decode(r.body, into); err != nil {
		return core.Invalid.Errorf("the body is not the expected JSON: %.200s", err)
	}
	r.decoded = into
	return nil
}

func (r *request) number(name string, absent, least, most int64) (int64, error) {
	text := r.URL.Query().Get(name)
	if text == "" {
		return absent, nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < least || n > most {
		return 0, core.Invalid.Errorf("%s is %.40q; give a whole number from %d to %d", name, text, least, most)
	}
	return n, nil
}
