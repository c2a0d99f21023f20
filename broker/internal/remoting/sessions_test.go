package remoting

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/api"
)

// httpPort is a node's, on a real socket.
type httpPort struct {
	*testNode
	server *httptest.Server
}

func (n *testNode) listen() httpPort {
	server := httptest.NewServer(n.site)
	n.t.Cleanup(server.Close)
	return httpPort{n, server}
}

// fetch calls a route of the API, and returns the status and the body.
func (p httpPort) fetch(line, body string, changes ...func(*http.Request)) (int, string) {
	p.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	r, err := http.NewRequestWithContext(p.t.Context(), method, p.server.URL+api.Prefix+path, strings.NewReader(body))
	require.NoError(p.t, err)
	for _, change := range changes {
		change(r)
	}
	answer, err := p.server.Client().Do(r)
	require.NoError(p.t, err)
	defer answer.Body.Close()
	text, err := io.ReadAll(answer.Body)
	require.NoError(p.t, err)
	require.Empty(p.t, answer.Cookies(), "which a browser would send for any site")
	return answer.StatusCode, string(text)
}

func (p httpPort) status(line, body string, changes ...func(*http.Request)) int {
	p.t.Helper()
	status, _ := p.fetch(line, body, changes...)
	return status
}

func signInBody(user, password string) string {
	return fmt.Sprintf(`{"user":%q,"password":%q}`, user, password)
}

func (p httpPort) signIn(user, password string) (token string) {
	p.t.Helper()
	status, text := p.fetch("POST /session", signInBody(user, password))
	require.Equal(p.t, http.StatusOK, status, text)
	var session api.Session
	require.NoError(p.t, json.Unmarshal([]byte(text), &session))
	return session.Token
}

func bearing(token string) func(*http.Request) { return header("Authorization", "Bearer "+token) }

func TestASessionWorksOnEveryNodeAndEndsOnEveryNode(t *testing.T) {
	t.Parallel()
	var ports []httpPort
	for _, n := range startCluster(t, 3, 1, withACL) {
		ports = append(ports, n.listen())
	}
	first := ports[0]
	requireEverywhere := func(want int, proof func(*http.Request), what string) {
		t.Helper()
		for _, p := range ports {
			require.NoError(t, p.refresh())
			require.Equal(t, want, p.status("GET /topics", "", proof), what)
		}
	}
	change := func(user api.User) { require.NoError(t, first.UpdateUser("shop", user)) }
	first.putUser("shop")
	first.putUser("other")
	bystander := bearing(first.signIn("other", password))

	for _, wrong := range [][2]string{{"shop", "a guess"}, {"shop", ""}, {"nobody", password}, {"", ""}} {
		status, text := first.fetch("POST /session", signInBody(wrong[0], wrong[1]))
		require.Equal(t, http.StatusUnauthorized, status)
		require.JSONEq(t, `{"error":"the user or the password is wrong, or the user is disabled"}`, text)
	}
	require.Equal(t, http.StatusUnauthorized, ports[2].status("GET /topics", ""))
	require.NotContains(t, ports[2].log.String(), "refused a sign-in", "no password was tried")
	require.Equal(t, http.StatusUnauthorized, ports[2].status("GET /topics", "", signedIn("shop", "a guess")))
	require.Contains(t, ports[2].log.String(), "refused a sign-in")
	require.Contains(t, first.log.String(), "refused a sign-in")
	require.Equal(t, http.StatusForbidden, first.status("POST /session", signInBody("shop", password), header("Sec-Fetch-Site", "cross-site")))

	token := ports[1].signIn("shop", password)
	session, second := bearing(token), bearing(ports[2].signIn("shop", password))
	change(api.User{Admin: new(true)})
	requireEverywhere(http.StatusOK, session, "new rights")
	_, text := ports[2].fetch("GET /session", "", session)
	require.JSONEq(t, `{"user":"shop","admin":true,"trusted":true}`, text)
	requireEverywhere(http.StatusUnauthorized, bearing(token+"A"), "altered")
	require.Equal(t, http.StatusOK, ports[2].status("DELETE /session", "", session))
	requireEverywhere(http.StatusUnauthorized, session, "signed out")
	requireEverywhere(http.StatusOK, second, "another session of the user")

	for what, end := range map[string]func(){
		"disabled and enabled": func() {
			change(api.User{Disabled: new(true)})
			require.Equal(t, http.StatusUnauthorized, ports[1].status("POST /session", signInBody("shop", password)))
			change(api.User{Disabled: new(false)})
		},
		"a new password and the old again": func() {
			change(api.User{Password: "another password"})
			change(api.User{Password: password})
		},
		"deleted and created": func() {
			require.NoError(t, first.DeleteUser("shop"))
			first.putUser("shop")
		},
	} {
		session = bearing(ports[1].signIn("shop", password))
		requireEverywhere(http.StatusOK, session, what)
		end()
		requireEverywhere(http.StatusUnauthorized, session, what)
		requireEverywhere(http.StatusOK, signedIn("shop", password), what)
	}
	requireEverywhere(http.StatusOK, bystander, "another user")
	require.Equal(t, http.StatusBadRequest, first.status("DELETE /session", "", signedIn("shop", password)))

	ports[2].stop()
	ports = ports[:2]
	session = bearing(ports[1].signIn("shop", password))
	require.Eventually(t, func() bool { return first.status("DELETE /session", "", session) != http.StatusServiceUnavailable }, patience, 10*time.Millisecond)
	requireEverywhere(http.StatusUnauthorized, session, "signed out with a node down")
	for _, p := range ports {
		require.NotContains(t, p.log.String(), password)
		require.NotContains(t, p.log.String(), token)
	}
}
