package remoting

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/api"
)

func TestTheAPIRefusesWhatItWouldIgnore(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	ask[api.Topic](n, "POST /topics/T", `{"queues": 2}`)
	for request, want := range map[string]string{
		"GET /topics?all=true":                          "this route takes none",
		"POST /topics/U?queues=3":                       "unknown parameter",
		"GET /topics/T/messages?kye=k":                  "takes limit, bodyBytes, after, id, key",
		"GET /topics/T/messages?id=a&key=k":             "either id or key",
		"GET /topics/T/messages?key=k&offset=1":         "either key or offset",
		"GET /topics/T/messages?broker=broker-a":        "broker needs offset",
		"GET /topics/T/messages?key=k&queue=1":          "queue needs offset",
		"GET /topics/T/messages?key=a&key=b":            "key one value",
		"GET /topics/T/messages?limit=":                 "limit one value",
		"GET /topics/T/messages?key=a;b":                "malformed",
		"GET /topics/T/messages?limit=65":               "from 1 to 64",
		"GET /consumer-groups/g/dead-letters?key=k":     "takes limit, bodyBytes",
		`GET /topics/T/messages {"key": "k"}`:           "takes no body",
		`DELETE /topics/T {"dryRun": true}`:             "takes no body",
		`PATCH /topics/T {"queue": 3}`:                  "unknown field",
		`PATCH /topics/T {"queues": 3} {"queues": 4}`:   "more follows",
		`PATCH /topics/T {"queues": 3, "Queues": 4}`:    "twice",
		`PATCH /topics/T {"queues": 0}`:                 "give 1 to",
		`PATCH /topics/T {"dedupWindow": "forever"}`:    "give at most",
		`PATCH /config {"acl": false, "acl": null}`:     "twice",
		"POST /topics/T/messages {\"body\":\"\xe9\"}":   "not UTF-8",
		`POST /users/u {"name": "v"}`:                   "cannot be renamed",
		`POST /users/u {"topics": {"a": "", "a": "x"}}`: "twice",
	} {
		method, rest, _ := strings.Cut(request, " ")
		path, body, _ := strings.Cut(rest, " ")
		answer := n.visit(method+" "+api.Prefix+path, body)
		require.Equal(t, http.StatusBadRequest, answer.Code, request)
		require.Contains(t, answer.Body.String(), want, request)
	}
	require.EqualValues(t, 2, *ask[api.Topic](n, "GET /topics/T", "{}").Queues)
	require.Equal(t, http.StatusNotFound, n.visit("GET /api/v1/topics/U", "").Code)
	ask[struct{}](n, "POST /users/u", `{"name": "u", "password": "12345678", "topics": {"a": "pub", "A": "sub"}}`+"\r\n")
}
