package web

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/access"
	"github.com/raftmq/raftmq/broker/internal/service"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/api"
)

func TestEveryRouteIsInTheManualAndTakesAnAdministrator(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/api.md")
	require.NoError(t, err)
	a := NewAPI(&service.Set{})
	for _, route := range routes {
		require.Contains(t, string(manual), "`"+route.method+" "+route.path+"`")
		for status, caller := range map[int]access.Caller{http.StatusUnauthorized: {}, http.StatusForbidden: {User: fsm.User{Name: "u"}}} {
			answer := httptest.NewRecorder()
			a.Serve(answer, httptest.NewRequest(route.method, api.Prefix+strings.ReplaceAll(route.path, "{name}", "x"), nil), caller)
			require.Equal(t, status, answer.Code, route.path)
		}
	}
}
