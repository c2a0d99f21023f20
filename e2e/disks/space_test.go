//go:build root && linux

package disks

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/cluster"
	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
)

const mib = 1 << 20

// moveTo puts a node on an image of its own, with the default reserve.
func moveTo(t *testing.T, n *harness.Node, size string) *image {
	disk := newImage(t, size)
	n.Dir, n.Flags = filepath.Join(disk.mount, "data"), append(n.Flags, "--min-free-disk", "auto")
	t.Cleanup(func() {
		if n.Running() { // before its disk goes
			n.Kill()
		}
	})
	return disk
}

func (i *image) free() int64 {
	var stat syscall.Statfs_t
	require.NoError(i.t, syscall.Statfs(i.mount, &stat))
	return int64(stat.Bavail) * stat.Bsize
}

// occupy takes space as another program would, and returns the function that gives it back.
func (i *image) occupy(size string) (release func()) {
	path := filepath.Join(i.mount, "occupied")
	i.run("fallocate", "-l", size, path)
	return func() { require.NoError(i.t, os.Remove(path)) }
}

// pour sends up to limit bytes through a node, to queue 0 in every group, as fast as four senders in each
// can. It stops when it is turned away for want of room, and returns the bytes acknowledged.
func pour(t *testing.T, n *harness.Node, groups int, topic string, bodyBytes int, limit int64) int64 {
	body := strings.Repeat("x", bodyBytes)
	var stored atomic.Int64
	var senders sync.WaitGroup
	for i := range 4 * groups {
		conn := n.Broker(i % groups)
		senders.Go(func() {
			for progress := time.Now(); stored.Load() < limit; {
				response, err := conn.Try(harness.SendRequest(topic, 0, "", body))
				switch {
				case err != nil, strings.Contains(response.Remark, "nearly full"), strings.Contains(response.Remark, "has been full"):
					return
				case response.Code == protocol.Success:
					stored.Add(int64(bodyBytes))
					progress = time.Now()
				case !assert.Less(t, time.Since(progress), harness.Patience, response.Remark):
					return
				default:
					time.Sleep(20 * time.Millisecond)
				}
			}
		})
	}
	senders.Wait()
	return stored.Load()
}

func awaitPage(t *testing.T, n *harness.Node, path string, status int, text string) {
	t.Helper()
	harness.Eventually(t, path+" of "+n.Name, func() error {
		response, err := http.Get("http://" + n.HTTPAddr() + path)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if body, _ := io.ReadAll(response.Body); response.StatusCode != status || !strings.Contains(string(body), text) {
			return fmt.Errorf("%s: %.200s", response.Status, body)
		}
		return nil
	})
}

func awaitFull(c *harness.Cluster, n *harness.Node) {
	c.AwaitStatus(n.Name+" to be full and to lead nothing", func(s cluster.Status) error {
		for _, node := range s.Nodes {
			full := node.State == cluster.StateFull || strings.Contains(node.Error, "no space left")
			if node.Name == n.Name && (!full || len(node.Leads) > 0) {
				return fmt.Errorf("%+v", node)
			}
		}
		return nil
	})
}

func TestImageOfOneFollowerFillsAndTheOthersGoOn(t *testing.T) {
	c := prepare(t, "--topics", "later:1")
	roomy, n := c.Nodes[0], c.Nodes[1]
	disk := moveTo(t, n, "160M")
	release := disk.occupy("80M")
	c.Start()
	c.MakeLeader(0, roomy)
	require.GreaterOrEqual(t, pour(t, roomy, 1, "t", 64<<10, 64*mib), int64(64*mib), "more than the follower has room for")

	awaitFull(c, n)
	awaitPage(t, n, "/readyz", http.StatusServiceUnavailable, "disk is full")
	awaitPage(t, roomy, "/metrics", http.StatusOK, `raftmq_member_disk_full{member="n2"} 1`)
	awaitPage(t, roomy, "/metrics", http.StatusOK, "raftmq_sends_refused_for_disk 0")
	require.NotContains(t, string(roomy.NameServer().Do(harness.Request(protocol.GetClusterInfo, nil, nil)).Body), n.BrokerAddr(0))
	roomy.Broker(0).Do(harness.TimerRequest("later", "fired", record.PropTimerDelaySec, "1"))
	harness.Eventually(t, "the timer", func() error {
		if len(roomy.Broker(0).ReadQueue("later", 0)) == 0 {
			return errors.New("it has not fired")
		}
		return nil
	})

	harness.Eventually(t, "a stale read to be refused", func() error {
		response, err := n.Broker(0).Try(harness.PullRequest("t", 0, 0, nil))
		if err == nil && !strings.Contains(response.Remark, "behind") {
			err = fmt.Errorf("code %d: %s", response.Code, response.Remark)
		}
		return err
	})

	n.Kill()
	n.Launch()
	awaitPage(t, n, "/readyz", http.StatusServiceUnavailable, "disk is full")
	require.Greater(t, disk.free(), int64(24*mib), "of a reserve of 32 MiB")
	require.NotContains(t, n.Log(), "no space left")

	release()
	c.RequireIdenticalReplicas()
}

func TestImageOfTheLeaderIsFilledByAnotherProgram(t *testing.T) {
	c := prepare(t)
	n := c.Nodes[1]
	disk := moveTo(t, n, "128M")
	c.Start()
	c.MakeLeader(0, n)
	load := goclient.StartLoad(t, c.NameServers(), goclient.LoadOptions{Topic: "t", Size: 1 << 10})
	load.Await(200)
	filler := disk.exhaust()
	awaitFull(c, n)
	awaitPage(t, n, "/readyz", http.StatusServiceUnavailable, "disk is full")
	load.AwaitMore(200)
	c.Leader(0).Broker(0).CommitOffset("g", "t", 0, 7)

	require.NoError(t, os.Remove(filler))
	load.AwaitMore(200)
	load.Stop()
	c.AwaitHealthy()
	require.EqualValues(t, 7, n.Broker(0).Offset("g", "t", 0))
	load.RequireStored(c.Nodes...)
	c.RequireIdenticalReplicas()
}

// All that the small node holds lies in one open segment, and what it lacks is more than its free space.
func TestImageOfASmallNodeMakesRoomByDroppingWhatExpiredElsewhere(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 2, Groups: 1, Flags: []string{"--segment-size", "256MiB", "--topics", "t:1,kept:1"}})
	roomy, small := c.Nodes[0], c.NewNode()
	moveTo(t, small, "128M")
	small.Launch()
	small.AwaitLog("node add")
	output, err := roomy.Admin("node", "add", small.Name)
	require.NoError(t, err, output)
	c.AwaitHealthy()
	require.GreaterOrEqual(t, pour(t, roomy, 1, "t", 256<<10, 120*mib), int64(120*mib))
	awaitFull(c, small)

	small.Pause()
	output, err = harness.CLI(t, "topic", "update", "t", "--retention", "1s", "-n", roomy.NameServerAddr())
	require.NoError(t, err, output)
	harness.Eventually(t, "the open segment to go", func() error {
		if left := files(t, roomy, "commitlog/*"); len(left) > 0 {
			return fmt.Errorf("%v is left", left)
		}
		return nil
	})
	kept := pour(t, roomy, 1, "kept", 256<<10, 36*mib)
	require.GreaterOrEqual(t, kept, int64(36*mib))
	small.Resume()

	c.AwaitHealthy()
	small.AwaitReady()
	require.GreaterOrEqual(t, len(small.Broker(0).ReadQueue("kept", 0)), int(kept/(256<<10)))
	require.NotRegexp(t, "no space left|damage", small.Log())
	awaitVerified(t, c)
}

func TestImageFillsWithMessagesAndEmptiesWhenTheyExpire(t *testing.T) {
	for name, test := range map[string]struct {
		nodes, bodyBytes int
		size             string
		flags            []string
		share            float64 // of the free space, that bodies must be able to take
	}{
		"one node on 1 GiB":      {1, 256 << 10, "1G", nil, 0.8},
		"three nodes on 256 MiB": {3, 4 * mib, "256M", nil, 0.6},
		"files that were set for a large disk": {
			1, 256 << 10, "256M", []string{"--groups", "3", "--segment-size", "256MiB", "--checkpoint-size", "256MiB"}, 0.3,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := harness.New(t, harness.Options{Nodes: test.nodes, Flags: append(test.flags, "--topics", "t:1,later:1")})
			var disks []*image
			for _, n := range c.Nodes {
				disks = append(disks, moveTo(t, n, test.size))
			}
			empty, n := disks[0].free(), c.Nodes[0]
			c.Start()
			n.Broker(0).Do(harness.TimerRequest("later", "waits", record.PropTimerDelaySec, "3600"))
			// Any node may be behind and turn lookups away, even one that leads a group since the others are full too.
			turn := 0
			nextNameServer := func() string {
				turn++
				return c.Nodes[turn%len(c.Nodes)].NameServerAddr()
			}
			var stored int64
			harness.Eventually(t, "a refusal that is no caveat", func() error {
				pour(t, c.Leader(0), len(c.Groups()), "t", test.bodyBytes, empty) // again, if the Raft logs have given room back
				output, err := harness.CLI(t, "send", "t", "x", "-n", nextNameServer())
				if err == nil || !strings.Contains(output, "nothing was stored: the disk") || !strings.Contains(output, "nearly full") || strings.Contains(output, "may or may not") {
					return errors.New(output)
				}
				stored = 0
				for group := range c.Groups() {
					_, messages := c.Leader(group).Broker(group).Bounds("t", 0)
					stored += messages * int64(test.bodyBytes)
				}
				if float64(stored) <= test.share*float64(empty) { // a refusal can come before the Raft logs have shrunk
					return fmt.Errorf("only %d MiB of bodies are stored in %d MiB", stored/mib, empty/mib)
				}
				return nil
			})
			t.Logf("%d MiB of bodies in %d MiB; %d MiB are free", stored/mib, empty/mib, disks[0].free()/mib)
			leader := c.Leader(0)
			leader.Broker(0).CommitOffset("g", "t", 0, 1)
			require.NotEmpty(t, leader.Broker(0).Records(leader.Broker(0).Do(harness.PullRequest("t", 0, 0, nil))))

			harness.Eventually(t, "a node that is not behind to shorten the retention", func() error {
				if output, err := harness.CLI(t, "topic", "update", "t", "--retention", "1s", "-n", nextNameServer()); err != nil {
					return errors.New(output)
				}
				return nil
			})
			for i, disk := range disks {
				harness.Eventually(t, "the space to come back", func() error {
					if disk.free() < empty*85/100 {
						return fmt.Errorf("%d MiB are free", disk.free()/mib)
					}
					return nil
				})
				require.NotRegexp(t, "no space left|damage", c.Nodes[i].Log())
			}
			t.Logf("then %d MiB are free", disks[0].free()/mib)
			c.AwaitHealthy()
			awaitSendCode(t, c, protocol.Success)
			awaitPage(t, c.Leader(0), "/metrics", http.StatusOK, `raftmq_timers_pending{group="broker-a"} 1`)
			output, err := n.Admin("verify")
			require.NoError(t, err, output)
		})
	}
}

func TestImageOfOneGiBServesThreeNodesWithDefaults(t *testing.T) {
	t.Parallel()
	c := harness.New(t, harness.Options{})
	for i, size := range []string{"1G", "1G", "4G"} { // so that the founders wish for different segments
		moveTo(t, c.Nodes[i], size)
	}
	c.Start()
	load := goclient.StartLoad(t, c.NameServers(), goclient.LoadOptions{Topic: "t", Count: 100})
	load.Await(100)
	load.RequireStored(c.Nodes...)
	require.Contains(t, c.Nodes[2].Log(), `segment_size="16 MiB"`)
}
