package web

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzDecodeJSON(f *testing.F) {
	f.Add([]byte(`{"a": [1, {"b": null}], "c": {"d": "x", "D": "y"}}`))
	f.Add([]byte(`{"a": 1} ]`))
	f.Fuzz(func(t *testing.T, body []byte) {
		var value any
		if decodeJSON(body, &value) == nil && len(bytes.TrimSpace(body)) > 0 {
			require.True(t, json.Valid(body))
		}
	})
}
