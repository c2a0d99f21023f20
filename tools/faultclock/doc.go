// Package faultclock gives one child process a wrong wall clock, while its monotonic one runs on.
// It needs Linux on x86-64.
package faultclock
