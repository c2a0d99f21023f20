//go:build !linux || !amd64

package faultclock

import (
	"errors"
	"os/exec"
	"time"
)

var errNoClock = errors.New("it needs Linux on x86-64")

type Clock struct{}

func Start(*exec.Cmd, time.Duration) (*Clock, error) { return nil, errNoClock }

func (*Clock) Shift(time.Duration) error { return errNoClock }

func (*Clock) Close() {}

func Probe() error { return errNoClock }
