package simdisk

import (
	"bytes"
	"math/rand/v2"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/disk"
)

func newDisk(seed uint64) *Disk { return New(rand.New(rand.NewPCG(seed, 0)), 1<<20, time.Millisecond) }

func sectors(fill ...byte) (data []byte) {
	for _, b := range fill {
		data = append(data, bytes.Repeat([]byte{b}, sectorBytes)...)
	}
	return data
}

// outcomes returns every state in which a power cut leaves the files that change made.
func outcomes(t *testing.T, change func(*Mount)) map[string]bool {
	seen := map[string]bool{}
	synctest.Test(t, func(t *testing.T) {
		for seed := range uint64(200) {
			d := newDisk(seed)
			m := d.Mount()
			require.NoError(t, disk.WriteAt(m, "/a", sectors('1', '1'), 0))
			require.NoError(t, disk.Sync(m, "/a"))
			require.NoError(t, m.SyncDir("/"))
			change(m)
			m.Kill()
			d.CutPower()
			state, files := "", d.Files()
			for _, name := range []string{"/a", "/b"} {
				if data, exists := files[name]; exists {
					state += name + "="
					for at := 0; at < len(data); at += sectorBytes {
						state += string(max(data[at], '0'))
					}
				}
			}
			seen[state] = true
		}
	})
	return seen
}

func TestPowerCutKeepsWhatWasSyncedAndAnyShareOfTheRest(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*Mount)
		want   []string
	}{
		"nothing":            {func(*Mount) {}, []string{"/a=11"}},
		"an unsynced write":  {func(m *Mount) { _ = disk.WriteAt(m, "/a", sectors('2', '2'), 0) }, []string{"/a=11", "/a=12", "/a=21", "/a=22"}},
		"an unsynced append": {func(m *Mount) { _ = disk.WriteAt(m, "/a", sectors('2'), 2*sectorBytes) }, []string{"/a=11", "/a=110", "/a=112"}},
		"a rename":           {func(m *Mount) { _ = m.Rename("/a", "/b") }, []string{"/a=11", "/b=11"}},
		"a synced rename":    {func(m *Mount) { _, _ = m.Rename("/a", "/b"), m.SyncDir("/") }, []string{"/b=11"}},
		"a synced file in an unsynced folder": {
			func(m *Mount) { _, _ = disk.WriteAt(m, "/b", sectors('3'), 0), disk.Sync(m, "/b") }, []string{"/a=11", "/a=11/b=3"},
		},
	} {
		want := map[string]bool{}
		for _, state := range c.want {
			want[state] = true
		}
		require.Equal(t, want, outcomes(t, c.change), name)
	}
}

func TestHungDiskAnswersWhenHealedAndNotAKilledProcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDisk(1)
		m, began := d.Mount(), time.Now()
		time.AfterFunc(time.Minute, d.Disturb(Fault{HangWrites: true}))
		require.NoError(t, disk.WriteAt(m, "/a", []byte("x"), 0))
		require.Equal(t, time.Minute, time.Since(began))

		d.Disturb(Fault{HangWrites: true})
		time.AfterFunc(time.Second, m.Kill)
		require.Error(t, m.RemoveAll("/a"))
		require.Contains(t, d.Files(), "/a")
	})
}

func TestFullDiskTakesWhatFitsAndRewrites(t *testing.T) {
	d := newDisk(1)
	m := d.Mount()
	d.Disturb(Fault{Fill: true, Spare: 2 * sectorBytes})
	f, err := m.OpenFile("/a", os.O_CREATE|os.O_RDWR)
	require.NoError(t, err)
	written, err := f.WriteAt(sectors(1, 2, 3), 0)
	require.ErrorIs(t, err, syscall.ENOSPC)
	require.Equal(t, 2*sectorBytes, written)

	mapped, _, err := m.Map("/a")
	require.NoError(t, err)
	require.NoError(t, disk.WriteAt(m, "/a", sectors(4), 0))
	require.Equal(t, sectors(4, 2), mapped)

	require.NoError(t, m.RemoveAll("/a"))
	free, _, err := m.Space("/")
	require.NoError(t, err)
	require.EqualValues(t, 2*sectorBytes, free)
}
