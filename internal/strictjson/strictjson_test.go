package strictjson_test

import (
	"bytes"
	"encoding/json"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/strictjson"
)

func TestAFileWithAByteOrderMarkReadsLikeOneWithout(t *testing.T) {
	var got struct{ Name string }
	require.NoError(t, strictjson.Decode([]byte("\uFEFF{\"name\": \"café\"}\r\n"), &got))
	require.Equal(t, "café", got.Name)
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(`{"a": [1, {"b": null}], "c": {"d": "x", "D": "y"}}`))
	f.Add([]byte(`{"a": 1} ]`))
	f.Add([]byte("\"caf\xe9\""))
	f.Fuzz(func(t *testing.T, data []byte) {
		var value any
		if text := bytes.TrimPrefix(data, []byte("\uFEFF")); strictjson.Decode(data, &value) == nil && len(bytes.TrimSpace(text)) > 0 {
			require.True(t, json.Valid(text) && utf8.Valid(text))
		}
	})
}
