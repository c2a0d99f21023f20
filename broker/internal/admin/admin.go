// Package admin is the API under /api/v1: what operators ask of the whole cluster at once.
package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/raftmq/raftmq/broker/internal/access"
	"github.com/raftmq/raftmq/broker/internal/configure"
	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/lookup"
	"github.com/raftmq/raftmq/broker/internal/reset"
	"github.com/raftmq/raftmq/broker/internal/service"
	"github.com/raftmq/raftmq/broker/internal/stats"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/api"
	"github.com/raftmq/raftmq/internal/protocol"
)

const (
	maxRequestBytes = 1 << 20
	// maxAtOnce bounds the memory of the answers that are being built.
	maxAtOnce      = 8
	requestTimeout = 30 * time.Second
)

// API answers on one node.
type API struct {
	core     *core.Core
	access   *access.Control
	settings *configure.Service
	stats    *stats.Service
	resets   *reset.Service
	servedAt lookup.Directory
	mux      *http.ServeMux
	slots    chan struct{}
}

// New returns the API of a node.
func New(s *service.Set) *API {
	a := &API{core: s.Core, access: s.Access, settings: s.Settings, stats: s.Stats, resets: s.Resets, servedAt: s.Routes.ServedAt, mux: http.NewServeMux(), slots: make(chan struct{}, maxAtOnce)}
	for _, route := range a.routes() {
		a.mux.HandleFunc(route.method+" "+api.Prefix+route.path, func(w http.ResponseWriter, r *http.Request) { a.answer(w, r, route) })
	}
	a.mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		Fail(w, core.NotFound.Errorf("there is no route %.20s %.200q; see docs/api.md", r.Method, r.URL.Path))
	})
	return a
}

// A route takes an administrator. Any that is not a GET is a change.
type route struct {
	method, path string
	serve        func(*request) (any, error)
}

func (a *API) routes() []route {
	return []route{
		{"GET", "/status", func(r *request) (any, error) { return a.core.Status(r.ctx), nil }},
		{"GET", "/history", func(*request) (any, error) { return append([]api.Sample{}, a.stats.History()...), nil }},
		{"GET", "/topics", a.listTopics},
		{"GET", "/topics/{name}", a.describeTopic},
		{"POST", "/topics/{name}", a.createTopic},
		{"PATCH", "/topics/{name}", a.updateTopic},
		{"DELETE", "/topics/{name}", a.deleteTopic},
		{"GET", "/topics/{name}/messages", reads("", a.findMessages)},
		{"GET", "/consumer-groups", a.listConsumerGroups},
		{"GET", "/consumer-groups/{name}", a.describeConsumerGroup},
		{"POST", "/consumer-groups/{name}", a.createConsumerGroup},
		{"PATCH", "/consumer-groups/{name}", a.updateConsumerGroup},
		{"DELETE", "/consumer-groups/{name}", a.deleteConsumerGroup},
		{"POST", "/consumer-groups/{name}/reset", a.resetConsumerGroup},
		{"GET", "/consumer-groups/{name}/dead-letters", reads(protocol.DeadLetterPrefix, a.listDeadLetters)},
		{"POST", "/consumer-groups/{name}/redrive", a.redrive},
		{"GET", "/config", a.listSettings},
		{"GET", "/config/{name}", a.describeSetting},
		{"PATCH", "/config", trusted(a.changeSettings)},
		{"GET", "/users", trusted(a.listUsers)},
		{"POST", "/users/{name}", trusted(a.createUser)},
		{"PATCH", "/users/{name}", trusted(a.updateUser)},
		{"DELETE", "/users/{name}", trusted(func(r *request) (any, error) { return done, a.access.DeleteUser(r.ctx, r.name) })},
	}
}

// done answers a change that has nothing to report.
var done = struct{}{}

func trusted(serve func(*request) (any, error)) func(*request) (any, error) {
	return func(r *request) (any, error) {
		if err := r.caller.Trusted(); err != nil {
			return nil, err
		}
		return serve(r)
	}
}

// reads guards a route that shows the messages of the topic prefix+name, which a strict administrator may be denied.
func reads(prefix string, serve func(*request) (any, error)) func(*request) (any, error) {
	return func(r *request) (any, error) {
		if err := r.caller.MayUseTopic(prefix+r.name, fsm.Subscribe); err != nil {
			return nil, err
		}
		return serve(r)
	}
}

type request struct {
	*http.Request
	ctx    context.Context
	caller access.Caller
	name   string
	body   []byte
	// decoded is the body as the route read it.
	decoded any
}

// action describes a change for the log.
func (r *request) action() string {
	if user, ok := r.decoded.(*api.User); ok && user.Password != "" {
		user.Password = "(new)"
	}
	action := fmt.Sprintf("%s %.300s", r.Method, r.URL.Path)
	if details, err := json.Marshal(r.decoded); err == nil && r.decoded != nil {
		action += fmt.Sprintf(" %.1000s", details)
	}
	return action
}

type callerKey struct{}

// Serve answers a caller's request.
func (a *API) Serve(w http.ResponseWriter, r *http.Request, caller access.Caller) {
	a.mux.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, caller)))
}

func (a *API) answer(w http.ResponseWriter, r *http.Request, route route) {
	ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
	defer cancel()
	caller, _ := ctx.Value(callerKey{}).(access.Caller)
	if err := caller.MayAdminister(); err != nil {
		Fail(w, core.Unchanged(err))
		return
	}
	if a.core.Disk.Stuck() && route.path != "/status" {
		Fail(w, core.Unchanged(core.Unavailable.Errorf("the disk of node %s hangs; ask another node", a.core.NodeName)))
		return
	}
	w, end, err := a.admit(ctx, w, route)
	if err != nil {
		Fail(w, core.Unchanged(err))
		return
	}
	defer end()
	asked := &request{Request: r, ctx: ctx, caller: caller, name: r.PathValue("name")}
	result, err := a.run(asked, route)
	if route.method != http.MethodGet {
		a.access.Audit(caller, asked.action(), err)
	}
	if err != nil {
		Fail(w, err)
		return
	}
	write(w, http.StatusOK, result)
}

func (a *API) run(r *request, route route) (result any, err error) {
	if r.body, err = io.ReadAll(io.LimitReader(r.Body, maxRequestBytes+1)); err != nil || len(r.body) > maxRequestBytes {
		return nil, core.Invalid.Errorf("the body is cut short, or over the limit of %d bytes", maxRequestBytes)
	}
	if err := r.checkInput(route); err != nil {
		return nil, err
	}
	select {
	case a.slots <- struct{}{}:
		defer func() { <-a.slots }()
		if err := a.reach(r.ctx, route); err != nil {
			return nil, core.Unchanged(err)
		}
		return route.serve(r)
	case <-r.ctx.Done():
		return nil, core.Unchanged(core.Busy.Errorf("too many requests to the API at once; try again"))
	}
}

// reach fails unless the groups that a change needs can commit, so that it is refused before it begins.
func (a *API) reach(ctx context.Context, route route) error {
	switch {
	case route.method == http.MethodGet:
		return nil
	case strings.HasPrefix(route.path, "/topics"), strings.HasPrefix(route.path, "/consumer-groups"):
		return a.refresh(ctx)
	}
	return a.core.Metadata.Refresh(ctx)
}

// refresh brings every replica on this node up to date.
func (a *API) refresh(ctx context.Context) error {
	return a.core.EachGroup(func(g *core.Group) error { return g.RefreshQueues(ctx) })
}

var statuses = map[core.Kind]int{
	core.Busy:             http.StatusServiceUnavailable,
	core.Unavailable:      http.StatusServiceUnavailable,
	core.Unauthenticated:  http.StatusUnauthorized,
	core.Forbidden:        http.StatusForbidden,
	core.Invalid:          http.StatusBadRequest,
	core.Conflict:         http.StatusConflict,
	core.IllegalOperation: http.StatusConflict,
	core.NotFound:         http.StatusNotFound,
	core.NoTopic:          http.StatusNotFound,
	core.NoConsumerGroup:  http.StatusNotFound,
}

// Fail answers with an error.
func Fail(w http.ResponseWriter, err error) {
	status := cmp.Or(statuses[core.KindOf(err)], http.StatusInternalServerError)
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Basic realm="raftmq", charset="UTF-8"`)
	}
	first, _, _ := strings.Cut(err.Error(), "\n") // each group may say the same
	failure := api.Failure{Error: first, Unchanged: core.IsUnchanged(err)}
	if failure.Unchanged {
		failure.Error = "nothing was changed: " + first
	}
	write(w, status, failure)
}

func write(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(body) // the caller has gone
}
