// This file joins cmd/raftmq in the test's own build, whose package time has a Shift.
package main

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func init() {
	jumps := make(chan os.Signal, 1)
	signal.Notify(jumps, syscall.SIGUSR1, syscall.SIGUSR2)
	go func() {
		for count := 1; ; count++ {
			time.Shift.Add(map[os.Signal]int64{syscall.SIGUSR1: 3600, syscall.SIGUSR2: -3600}[<-jumps])
			fmt.Fprintln(os.Stderr, "jump", count)
		}
	}()
}
