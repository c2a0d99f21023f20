package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// basePort starts the 300 ports on 127.0.0.1 that a run may use.
const basePort = 18000

// fleet is the server processes of one run, and their temporary folder.
type fleet struct {
	dir       string
	processes []*exec.Cmd
}

func newFleet() (*fleet, error) {
	syscall.Sync() // so that no run pays for the writes of the one before
	dir, err := os.MkdirTemp("", "raftmq-benchmark-")
	return &fleet{dir: dir}, err
}

func (f *fleet) start(binary string, args ...string) error {
	process := exec.Command(filepath.Join(*binaries, binary), args...)
	process.Dir = f.dir
	if err := process.Start(); err != nil {
		return err
	}
	f.processes = append(f.processes, process)
	return nil
}

func (f *fleet) close() error {
	for _, process := range f.processes {
		_ = process.Process.Kill() // it may have ended
		_ = process.Wait()
	}
	return os.RemoveAll(f.dir)
}

func address(port int) string { return fmt.Sprint("127.0.0.1:", basePort+port) }

// eventually repeats a step until a starting cluster lets it succeed.
func eventually(ctx context.Context, step func() error) error {
	for began := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		if err := step(); err == nil || ctx.Err() != nil || time.Since(began) > patience {
			return err
		}
	}
}
