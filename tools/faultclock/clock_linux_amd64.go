package faultclock

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// Go reads the time by calling clock_gettime in the vDSO, a few pages that the kernel maps into each
// process, and no namespace shifts the wall clock. So a node is started as by a debugger, and before
// its first instruction its own copy of that function is made to jump to shiftedGettime. Neither the
// binary nor the machine's clock changes.
var shiftedGettime = [...]byte{
	0xb8, 228, 0, 0, 0, // mov eax, SYS_clock_gettime
	0x0f, 0x05, // syscall
	0x85, 0xff, // test edi, edi: CLOCK_REALTIME is 0
	0x75, 10, // jne to the ret
	0x48, 0x8b, 0x0d, 6, 0, 0, 0, // mov rcx, the seconds that follow this code
	0x48, 0x01, 0x0e, // add [rsi], rcx
	0xc3, 0, 0, // ret
}

const secondsBytes = 8

// Clock is the wall clock of one child process.
type Clock struct {
	memory    *os.File
	secondsAt int64
}

// Start starts a command whose wall clock is shifted, and can be shifted again. cmd.SysProcAttr must be set.
func Start(cmd *exec.Cmd, shift time.Duration) (*Clock, error) {
	runtime.LockOSThread() // the thread that starts it is its tracer
	defer runtime.UnlockOSThread()
	cmd.SysProcAttr.Ptrace = true
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	c, pid := new(Clock), cmd.Process.Pid
	_, err := syscall.Wait4(pid, nil, syscall.WALL, nil)
	if err == nil {
		c.memory, err = os.OpenFile(fmt.Sprintf("/proc/%d/mem", pid), os.O_RDWR, 0)
	}
	if err == nil {
		err = c.install(pid)
	}
	if err == nil {
		err = errors.Join(c.Shift(shift), syscall.PtraceDetach(pid))
	}
	if err != nil {
		c.Close()
		_, _ = cmd.Process.Kill(), cmd.Wait()
		return nil, err
	}
	return c, nil
}

var vdsoMapping = regexp.MustCompile(`(?m)^(\w+)-(\w+) .*\[vdso\]$`)

// install puts the code at the vDSO's end, where there are only section headers and padding.
func (c *Clock) install(pid int) error {
	maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	bounds := vdsoMapping.FindSubmatch(maps)
	if bounds == nil {
		return errors.Join(errors.New("the process has no vDSO"), err)
	}
	start, _ := strconv.ParseInt(string(bounds[1]), 16, 64)
	end, _ := strconv.ParseInt(string(bounds[2]), 16, 64)
	vdso, err := elf.NewFile(io.NewSectionReader(c.memory, start, end-start))
	if err != nil {
		return err
	}
	symbols, err := vdso.DynamicSymbols()
	i := slices.IndexFunc(symbols, func(s elf.Symbol) bool { return s.Name == "__vdso_clock_gettime" })
	c.secondsAt = end - secondsBytes
	code := c.secondsAt - int64(len(shiftedGettime))
	if i < 0 || slices.ContainsFunc(vdso.Progs, func(p *elf.Prog) bool { return p.Vaddr+p.Memsz > uint64(code-start) }) {
		return errors.Join(errors.New("the kernel's vDSO has an unknown layout"), err)
	}
	const jump, jumpBytes = 0xe9, 5
	entry := start + int64(symbols[i].Value)
	if _, err := c.memory.WriteAt(shiftedGettime[:], code); err != nil {
		return err
	}
	_, err = c.memory.WriteAt(binary.LittleEndian.AppendUint32([]byte{jump}, uint32(code-entry-jumpBytes)), entry)
	return err
}

// Shift sets how far the clock is from the machine's.
func (c *Clock) Shift(by time.Duration) error {
	_, err := c.memory.WriteAt(binary.LittleEndian.AppendUint64(nil, uint64(by/time.Second)), c.secondsAt)
	return err
}

// Close leaves the clock as it is. A nil Clock may be closed.
func (c *Clock) Close() {
	if c != nil {
		_ = c.memory.Close()
	}
}

// Probe says why Start would not work here, by trying it on a process of its own.
func Probe() error {
	cmd := exec.Command("/bin/sleep", "60")
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	clock, err := Start(cmd, 0)
	if err == nil {
		err = clock.Shift(time.Hour)
		clock.Close()
		_, _ = cmd.Process.Kill(), cmd.Wait()
	}
	if err != nil {
		return fmt.Errorf("it needs permission to trace a child process: %w", err)
	}
	return nil
}
