package config

import (
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestSizes(t *testing.T) {
	for text, want := range map[string]int64{"4096": 4096, "10GB": 10e9, "512MiB": 512 << 20, "1.5 kib": 1536} {
		got, err := ParseSize(text)
		require.NoError(t, err)
		require.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "-1", "1,5GB", "MiB", "4 megs", "9EiB"} {
		_, err := ParseSize(text)
		require.Error(t, err, text)
	}
}

func TestDurations(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		days := rapid.IntRange(0, 9999).Draw(t, "days")
		rest := time.Duration(rapid.Int64Range(0, int64(1000*time.Hour)).Draw(t, "rest"))
		got, err := ParseDuration(fmt.Sprintf("%dd%s", days, rest))
		require.NoError(t, err)
		require.Equal(t, time.Duration(days)*24*time.Hour+rest, got)
	})
	for _, text := range []string{"", "7", "d", "-1h", "1d-1h", "1.5d", "7 days", "99999d999999h"} {
		_, err := ParseDuration(text)
		require.Error(t, err, text)
	}
}

func TestAddresses(t *testing.T) {
	for text, want := range map[string]Address{
		"mq":        {Host: "mq"},
		"mq:1":      {Host: "mq", NameServerPort: 1},
		"::1":       {Host: "::1"},
		"[::1]":     {Host: "::1"},
		"[::1]:1:2": {Host: "::1", NameServerPort: 1, BrokerPort: 2},
	} {
		got, err := address.parse(text)
		require.NoError(t, err)
		require.Equal(t, want, got, text)
	}
	for _, text := range []string{"", ":1", "mq:", "mq:1:2:3", "[mq]", "[::1]1", "http://mq", "a b", `a"`} {
		_, err := address.parse(text)
		require.Error(t, err, text)
	}
}

func FuzzValues(f *testing.F) {
	for _, text := range []string{"[::1]:1", "::%[0", "mq:9876", "1d12h", "1.5GiB", "orders:8:7d"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if joined, err := WithPort(text, 1); err == nil {
			_, _, err := net.SplitHostPort(joined)
			require.NoError(t, err)
		}
		d, _ := ParseDuration(text)
		size, _ := ParseSize(text)
		declared, _ := parseTopic(text)
		require.True(t, d >= 0 && size >= 0 && declared.Queues <= maxTopicQueues)
	})
}

func FuzzFile(f *testing.F) {
	f.Add([]byte(sample))
	f.Add([]byte("join: &a [*a]"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var s Settings
		if loadYAML(s.Flags(), data, func(string, int) {}) == nil && s.Validate() == nil {
			require.Greater(t, s.SegmentBytes, s.MaxMessageBytes)
		}
	})
}
