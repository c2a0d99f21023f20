package disk

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// storedKV returns the bytes of a file in which "key" is "value".
func storedKV(t *testing.T) []byte {
	path := filepath.Join(t.TempDir(), "db")
	kv, err := OS{}.OpenKV(path, false)
	require.NoError(t, err)
	unset, err := kv.Get("key")
	require.Nil(t, unset)
	require.NoError(t, errors.Join(err, kv.Set("key", []byte("value")), kv.Set("key", []byte("value")), kv.Close()))
	file, err := os.ReadFile(path)
	require.NoError(t, err)
	return file
}

// useKV opens, reads and writes a file with those bytes.
func useKV(t *testing.T, file []byte) ([]byte, error) {
	path := filepath.Join(t.TempDir(), "db")
	require.NoError(t, os.WriteFile(path, file, 0o600))
	kv, err := OS{}.OpenKV(path, false)
	if err != nil {
		return nil, err
	}
	value, err := kv.Get("key")
	return value, errors.Join(err, kv.Set("key", value), kv.Close())
}

func TestAKVFileThatIsCutShortIsDamaged(t *testing.T) {
	sound, page := storedKV(t), os.Getpagesize()
	for size := page / 2; size < len(sound); size += page / 2 {
		if value, err := useKV(t, sound[:size]); err == nil {
			require.Equal(t, "value", string(value), "only unused pages may go unnoticed")
		} else {
			require.ErrorIs(t, err, ErrDamaged, "%d bytes", size)
		}
	}
}

func TestAKVFileThatPointsOutsideAPageIsDamaged(t *testing.T) {
	sound := storedKV(t)
	for name, field := range map[string]int{"the page's length": 12, "a key's offset": 20, "a key's length": 24} {
		file := bytes.Clone(sound)
		for at := 2 * os.Getpagesize(); at < len(file); at += os.Getpagesize() {
			binary.NativeEndian.PutUint32(file[at+field:], 1<<20)
		}
		_, err := useKV(t, file)
		require.ErrorIs(t, err, ErrDamaged, name)
		require.ErrorContains(t, err, "is broken", name)
	}
}

func FuzzBoltLeaf(f *testing.F) {
	f.Add([]byte("01234567\x02\x00\x01\x000123\x01\x00\x00\x00\x10\x00\x00\x00\x00\x00\x00\x00\x10\x00\x00\x000123456789abcdef"))
	f.Fuzz(func(_ *testing.T, leaf []byte) { soundLeaf(leaf) })
}

func TestAKVValueMaySpanPages(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	for _, size := range []int{50_000, 10, 20_000, 100_000, 10} {
		kv, err := OS{}.OpenKV(path, false)
		require.NoError(t, err)
		require.NoError(t, errors.Join(kv.Set("key", bytes.Repeat([]byte{0xff}, size)), kv.Close()))
	}
}
