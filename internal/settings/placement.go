package settings

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/raftmq/raftmq/internal/notation"
)

// Values of Replicas, beside 5. With 0 the cluster's history decides.
const (
	DefaultReplicas = 3
	AllReplicas     = math.MaxInt32
)

var replicaNames = map[int]string{0: "auto", DefaultReplicas: "3", 5: "5", AllReplicas: "all"}

func parseReplicas(s string) (int, error) {
	for replicas, name := range replicaNames {
		if strings.EqualFold(s, name) {
			return replicas, nil
		}
	}
	return 0, fmt.Errorf("%.40q is no number of replicas: use 3, 5, all or auto", s)
}

func formatReplicas(replicas int) string { return replicaNames[replicas] }

// never is the HealAfter of 0.
const never = "never"

func parseHealAfter(s string) (time.Duration, error) {
	if strings.EqualFold(s, never) {
		return 0, nil
	}
	d, err := notation.ParseDuration(s)
	if err == nil && d < time.Second {
		err = fmt.Errorf("%q would replace a node that only restarts: use 1s or more, or %s", s, never)
	}
	return d, err
}

func formatHealAfter(d time.Duration) string {
	if d == 0 {
		return never
	}
	return notation.FormatDuration(d)
}

func parseMoveRate(s string) (int64, error) { return notation.ParseSizeBetween(s, 1<<20, 64<<30) }
