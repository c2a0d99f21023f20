package chaos

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
)

// flippable are the kinds of file in a group's folder. The CommitLog is most of the data, so it comes twice.
var flippable = []string{
	"commitlog/0*", "commitlog/0*", "consumequeue/*/*/0*", "index/0*", "cursor", "scrub",
	"raft/log/*.wal", "raft/log/manifest", "raft/checkpoint", "raft/votes.db",
}

// flipBit changes one bit of a stopped node's data, and returns the file's path within dir.
func flipBit(dir string, random *rand.Rand) (string, error) {
	for _, kind := range random.Perm(len(flippable)) {
		paths, err := filepath.Glob(filepath.Join(dir, "groups", "*", flippable[kind]))
		if err != nil {
			return "", err
		}
		for _, i := range random.Perm(len(paths)) {
			data, err := os.ReadFile(paths[i])
			if err != nil {
				return "", err
			}
			if used := len(bytes.TrimRight(data, "\x00")); used > 0 {
				data[random.IntN(used)] ^= 1 << random.IntN(8)
				return paths[i][len(dir)+1:], os.WriteFile(paths[i], data, 0o600)
			}
		}
	}
	return "", errors.New("the node has no data")
}
