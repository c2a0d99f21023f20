package cli

import (
	"encoding/json"
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/api"
	"github.com/raftmq/raftmq/internal/record"
)

func TestALineOfJSONIsSentWholeOrRefused(t *testing.T) {
	for line, want := range map[string]string{
		`null`: "no JSON object", `[]`: "no JSON object", `{"body":"a"} {}`: "more follows", `{"body":`: "one object on each line", "{\"body\":\"\xff\"}": "not UTF-8",
		`{"body":"a","bodyBase64":"Yg=="}`: "both", `{"body":"a","note":"the body is cut short"}`: "cut short", `{"bodyBase64":"!"}`: "base64",
		`{"keys":["a b"]}`: "has a space", `{"properties":{"a":"\u0002"}}`: "separate properties",
		`{"tag":"t"}`: `no body; give "body"`, `{"body":{}}`: `"body" is not a string`, `{"keys":"k"}`: "a list of strings", `{"offset":1.5}`: "a whole number",
		`{"properties":{"n":1}}`: "values are strings", `{"due":"soon"}`: "a time such as", `{"body":"a","body":"b"}`: `"body" twice`, `{"body":"a"`: "does not end",
		`{"body":"a","Body":"b"}`: `no field "Body"`, `{"body":"a",}`: "invalid character", `{"body":"a","properties":{"DELAY":"3"}}`: "DELAY is not taken",
		`{"body":"a","properties":{"p":"1","p":"2"}}`: `"p" twice`,
	} {
		_, err := fromJSON([]byte(line), api.Send{})
		require.ErrorContains(t, err, want, line)
		require.NotContains(t, err.Error(), "Go ", line)
	}
	const line = `{"tag":"edited","body":"b","properties":{"TAGS":"old","KEYS":"a b","UNIQ_KEY":"1","TRAN_MSG":"true","DELAY":"3","RETRY_TOPIC":"t","empty":"","own":"1"}}`
	for _, c := range []struct {
		flags api.Send
		want  map[string]string
	}{
		{api.Send{}, map[string]string{"TAGS": "edited", "KEYS": "a b", "own": "1"}},
		{api.Send{Tag: "t", Keys: []string{"k"}, Delay: "1s", Properties: map[string]string{"own": "2"}}, map[string]string{"TAGS": "t", "KEYS": "k", "own": "2", "TIMER_DELAY_MS": "1000"}},
		{api.Send{Properties: map[string]string{"TAGS": "t", "KEYS": "k"}}, map[string]string{"TAGS": "t", "KEYS": "k", "own": "1"}},
	} {
		m, err := fromJSON([]byte(line), c.flags)
		require.NoError(t, err)
		require.Equal(t, c.want, maps.Collect(m.properties.All()))
	}
}

func FuzzJSONLines(f *testing.F) {
	f.Add("\uFEFF" + `{"id":"1","due":"2999-01-01T00:00:00Z","tag":"t","keys":["k"],"properties":{"a":"b","DELAY":"1"},"bodyBase64":"/w=="}` + "\r\n \n{}")
	f.Fuzz(func(t *testing.T, input string) {
		for line, err := range jsonLines(t.Context(), strings.NewReader(input)) {
			if err != nil {
				break
			}
			m, err := fromJSON(line.text, api.Send{})
			if err != nil {
				continue
			}
			require.True(t, json.Valid(line.text))
			require.NoError(t, m.properties.Check())
			properties := m.properties
			if !m.at.IsZero() {
				properties = properties.Without(record.PropTimerDeliverMs)
			}
			for name := range properties.All() {
				require.NotContains(t, travelProperties, name)
			}
			var printed strings.Builder
			require.NoError(t, printJSON(&printed, api.Message{BodyBase64: m.body, Properties: maps.Collect(properties.All())}))
			again, err := fromJSON([]byte(printed.String()), api.Send{})
			require.NoError(t, err)
			require.Equal(t, m.body, again.body)
			require.Equal(t, properties.Without(record.PropKeys), again.properties.Without(record.PropKeys)) // keys are split at any white space
		}
	})
}

func FuzzPlaces(f *testing.F) {
	f.Add("broker-a/0")
	f.Add("15")
	f.Fuzz(func(t *testing.T, text string) {
		if queue, err := parseQueue(text); err == nil {
			again, err := parseQueue(queue.String())
			require.NoError(t, err)
			require.Equal(t, queue, again)
		}
		until, err := parseUntil(text)
		require.True(t, err != nil || until != nil)
		require.NotRegexp(t, "[\x00-\x08\x0b-\x1f\x7f]", printableLines(text))
	})
}
