package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// basePort starts the 300 ports on 127.0.0.1 that a run may use.
const basePort = 18000

// fleet is the server processes of one cluster, and their temporary folder.
type fleet struct {
	dir       string
	processes []*exec.Cmd
}

// newFleet makes its folder in parent, or in the usual place.
func newFleet(parent string) (*fleet, error) {
	syscall.Sync() // so that no cluster pays for the writes of the one before
	dir, err := os.MkdirTemp(parent, "raftmq-benchmark-")
	return &fleet{dir: dir}, err
}

func (f *fleet) start(program string, args ...string) error {
	output, err := os.OpenFile(filepath.Join(f.dir, "output"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer output.Close()
	process := exec.Command(program, args...)
	process.Dir, process.Stdout, process.Stderr = f.dir, output, output
	if err := process.Start(); err != nil {
		return err
	}
	f.processes = append(f.processes, process)
	return nil
}

func (f *fleet) write(name, text string) (path string, err error) {
	path = filepath.Join(f.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", err
	}
	return path, os.WriteFile(path, []byte(text), 0o600)
}

// output returns the end of what the processes printed.
func (f *fleet) output() []byte {
	text, _ := os.ReadFile(filepath.Join(f.dir, "output"))
	return text[max(0, len(text)-3000):]
}

// mostAnonymousMiB is the resident memory of the largest process, mapped files aside. It needs Linux.
func (f *fleet) mostAnonymousMiB() (most float64) {
	for _, process := range f.processes {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.Process.Pid))
		_, rest, _ := strings.Cut(string(status), "RssAnon:")
		var kib float64
		_, _ = fmt.Sscan(rest, &kib)
		most = max(most, kib/1024)
	}
	return most
}

// cpuTimes returns the time that each process has used, in microseconds. It needs Linux.
func (f *fleet) cpuTimes() (times []float64) {
	const userField, systemField, tickMicros = 11, 12, 10_000
	for _, process := range f.processes {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", process.Process.Pid))
		_, rest, _ := strings.Cut(string(stat), ") ")
		var user, system float64
		if fields := strings.Fields(rest); len(fields) > systemField {
			_, _ = fmt.Sscan(fields[userField]+" "+fields[systemField], &user, &system)
		}
		times = append(times, (user+system)*tickMicros)
	}
	return times
}

func (f *fleet) close() error {
	for _, process := range f.processes {
		_ = process.Process.Kill() // it may have ended
		_ = process.Wait()
	}
	return os.RemoveAll(f.dir)
}

func built(name string) string { return filepath.Join(*binaries, name) }

func address(port int) string { return fmt.Sprint("127.0.0.1:", basePort+port) }

// eventually repeats a step until a starting cluster lets it succeed.
func eventually(ctx context.Context, step func() error) error {
	for began := time.Now(); ; time.Sleep(500 * time.Millisecond) {
		if err := step(); err == nil || ctx.Err() != nil || time.Since(began) > patience {
			return err
		}
	}
}
