// Package web is the HTTP front end: the API under /api/v1, the console and the metrics, and who may
// reach them. A route decodes its request, calls one operation of package admin, and encodes the result.
package web

import (
	"embed"
	"io/fs"
	"net"
	"net/http"
	"net/http/pprof"
	"net/netip"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/raftmq/raftmq/broker/internal/access"
	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/service"
	"github.com/raftmq/raftmq/internal/api"
)

//go:embed console/*.html console/*.css console/*.svg console/*.js
var console embed.FS

// site says who may reach the HTTP port.
type site struct {
	services *service.Set
	// hosts are the names by which a caller without a password may know this node.
	hosts []string
}

// NewSite returns the handler of all that a node serves over HTTP.
func NewSite(routes *API, config service.Config) http.Handler {
	files, _ := fs.Sub(console, "console") // which is embedded
	s := site{routes.services, append([]string{"localhost"}, config.HTTPHosts...)}
	for _, listener := range config.Listeners {
		s.hosts = append(s.hosts, listener.Advertise.Host)
	}
	mux := http.NewServeMux()
	serve := func(pattern string, may func(access.Caller) error, handler http.Handler) {
		mux.Handle(pattern, s.authorized(may, func(w http.ResponseWriter, r *http.Request, _ access.Caller) { handler.ServeHTTP(w, r) }))
	}
	mux.Handle("/api/", s.authorized(func(access.Caller) error { return nil }, routes.Serve)) // each route checks its caller
	mux.Handle("/", http.FileServerFS(files))                                                 // which hold no data, and have the sign-in page
	serve("/metrics", access.Caller.MayReadMetrics, promhttp.HandlerFor(config.Metrics, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	if config.Pprof {
		// Not the command line, which may hold the secret.
		serve("/debug/pprof/", access.Caller.Trusted, http.HandlerFunc(pprof.Index))
		serve("/debug/pprof/profile", access.Caller.Trusted, http.HandlerFunc(pprof.Profile))
		serve("/debug/pprof/trace", access.Caller.Trusted, http.HandlerFunc(pprof.Trace))
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range headers {
			w.Header().Set(name, value)
		}
		mux.ServeHTTP(w, r)
	})
}

var headers = map[string]string{
	"Content-Security-Policy":      "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
	"Cross-Origin-Resource-Policy": "same-origin",
	"X-Content-Type-Options":       "nosniff",
	"Cache-Control":                "no-store",
}

func (s site) authorized(may func(access.Caller) error, serve func(http.ResponseWriter, *http.Request, access.Caller)) http.HandlerFunc {
	origins := http.NewCrossOriginProtection()
	return func(w http.ResponseWriter, r *http.Request) {
		caller := s.identify(r)
		err := may(caller)
		switch {
		case origins.Check(r) != nil:
			err = core.Forbidden.Errorf("a page of another site may change nothing here")
		case err != nil, !caller.Unchecked():
		case r.Method != http.MethodGet && r.URL.Path == api.Prefix+"/session": // which takes a password or a token
		case caller.User.Name == "" && !s.knownAs(r.Host):
			err = core.Forbidden.Errorf("this node is not known as %.255q; use its IP address, or add the name to --http-hosts", r.Host)
		case r.Method != http.MethodGet && r.Method != http.MethodHead:
			err = caller.Trusted()
		}
		if err != nil {
			fail(w, r, err)
			return
		}
		serve(w, r, caller)
	}
}

func (s site) identify(r *http.Request) access.Caller {
	from, _ := netip.ParseAddrPort(r.RemoteAddr)
	// A proxy on this machine does not make its callers local.
	proxied := slices.ContainsFunc([]string{"Forwarded", "X-Forwarded-For", "X-Real-Ip"}, func(name string) bool { return r.Header.Get(name) != "" })
	if proxied && from.Addr().IsLoopback() {
		from = netip.AddrPort{}
	}
	if token, has := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); has {
		return s.services.Access().Resume(from, token)
	}
	name, password, _ := r.BasicAuth()
	return s.services.Access().TryPassword(from, access.Password{User: name, Text: password})
}

// knownAs keeps out a foreign page that has pointed its own name at this node, which a browser
// would take for the same origin.
func (s site) knownAs(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	_, err := netip.ParseAddr(strings.Trim(host, "[]"))
	return err == nil || slices.ContainsFunc(s.hosts, func(name string) bool { return strings.EqualFold(name, host) })
}
