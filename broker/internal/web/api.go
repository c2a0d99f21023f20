package web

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
	"github.com/raftmq/raftmq/broker/internal/admin"
	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/service"
	"github.com/raftmq/raftmq/internal/api"
)

const (
	maxRequestBytes = 1 << 20
	// maxAtOnce bounds the memory of the answers that are being built.
	maxAtOnce      = 8
	requestTimeout = 30 * time.Second
)

// API is the routes under /api/v1.
type API struct {
	services *service.Set
	mux      *http.ServeMux
	slots    chan struct{}
}

// NewAPI returns the API of a node.
func NewAPI(services *service.Set) *API {
	a := &API{services, http.NewServeMux(), make(chan struct{}, maxAtOnce)}
	for _, route := range routes {
		a.mux.HandleFunc(route.method+" "+api.Prefix+route.path, func(w http.ResponseWriter, r *http.Request) { a.answer(w, r, route) })
	}
	a.mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		fail(w, core.NotFound.Errorf("there is no route %.20s %.200q; see docs/api.md", r.Method, r.URL.Path))
	})
	return a
}

type request struct {
	*http.Request
	admin *admin.Admin
	name  string
	body  []byte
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

func (a *API) answer(w http.ResponseWriter, r *http.Request, route apiRoute) {
	ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
	defer cancel()
	caller, _ := ctx.Value(callerKey{}).(access.Caller)
	administrator, err := a.services.Admin(ctx, caller)
	if err == nil && route.path != "/status" {
		err = administrator.CheckDisk()
	}
	var end func()
	if err == nil {
		w, end, err = admit(administrator, w, route)
	}
	if err != nil {
		fail(w, core.Unchanged(err))
		return
	}
	defer end()
	asked := &request{Request: r, admin: administrator, name: r.PathValue("name")}
	result, err := a.run(asked, route)
	if route.method != http.MethodGet {
		administrator.Audit(asked.action(), err)
	}
	if err != nil {
		fail(w, err)
		return
	}
	write(w, http.StatusOK, result)
}

func (a *API) run(r *request, route apiRoute) (result any, err error) {
	if r.body, err = io.ReadAll(io.LimitReader(r.Body, maxRequestBytes+1)); err != nil || len(r.body) > maxRequestBytes {
		return nil, core.Invalid.Errorf("the body is cut short, or over the limit of %d bytes", maxRequestBytes)
	}
	if err := r.checkInput(route); err != nil {
		return nil, err
	}
	select {
	case a.slots <- struct{}{}:
		defer func() { <-a.slots }()
		if err := checkReach(r.admin, route, r.name); err != nil {
			return nil, core.Unchanged(err)
		}
		return route.serve(r)
	case <-r.admin.Context().Done():
		return nil, core.Unchanged(core.Busy.Errorf("too many requests to the API at once; try again"))
	}
}

// checkReach fails unless the groups that a change needs can commit, so that it is refused before it begins.
func checkReach(a *admin.Admin, route apiRoute, name string) error {
	switch {
	case route.method == http.MethodGet:
		return nil
	case strings.HasPrefix(route.path, "/topics"):
		return a.CheckCommits(name)
	case strings.HasPrefix(route.path, "/consumer-groups"):
		return a.CheckAllCommit() // its offsets may be anywhere
	}
	return a.CheckCommits()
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

func fail(w http.ResponseWriter, err error) {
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
