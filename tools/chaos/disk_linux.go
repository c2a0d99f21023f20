package chaos

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

const (
	imageSize = "192M"

	freezeRequest, thawRequest = 0xc0045877, 0xc0045878 // FIFREEZE and FITHAW
)

// keeperScript holds the mount for as long as its input is open. That closes however the run ends, even
// by SIGKILL, so no disk stays frozen or mounted.
const keeperScript = `trap '' HUP INT TERM PIPE
mkfs.ext4 -q -m 0 -b 4096 "$1" "$3" >&2 && mount -o loop "$1" "$2" || exit
echo mounted
read -r _
mountpoint -q "$2" || exit
fsfreeze --unfreeze "$2" 2>/dev/null
umount --lazy "$2"`

// disk is a file system in an image file that the run has made.
type disk struct {
	image, mount string
	// root is open on the file system itself, so that no fault can reach another by way of the path.
	root   *os.Root
	keeper *exec.Cmd
	hold   io.Closer
	frozen bool
}

// newDisk makes the folder mount, and an image beside it.
func newDisk(mount string) (*disk, error) {
	if err := os.Mkdir(mount, 0o700); err != nil {
		return nil, err
	}
	d := &disk{image: mount + ".img", mount: mount}
	var complaints strings.Builder
	d.keeper = exec.Command("sh", "-c", keeperScript, "keeper", d.image, mount, imageSize)
	d.keeper.Stderr, d.keeper.SysProcAttr = &complaints, &syscall.SysProcAttr{Setsid: true}
	var inErr error
	d.hold, inErr = d.keeper.StdinPipe()
	out, err := d.keeper.StdoutPipe()
	if err = errors.Join(inErr, err); err == nil {
		err = d.keeper.Start()
	}
	if err != nil {
		return nil, err
	}
	if _, err = bufio.NewReader(out).ReadString('\n'); err == nil {
		d.root, err = os.OpenRoot(mount)
	}
	if err != nil || !d.isOwnFileSystem() {
		_ = d.close()
		return nil, fmt.Errorf("cannot mount an ext4 image: %s", strings.Join(strings.Fields(complaints.String()), " "))
	}
	return d, nil
}

func (d *disk) isOwnFileSystem() bool {
	inside, insideErr := d.root.Stat(".")
	outside, outsideErr := os.Stat(filepath.Dir(d.mount))
	return insideErr == nil && outsideErr == nil && inside.Sys().(*syscall.Stat_t).Dev != outside.Sys().(*syscall.Stat_t).Dev
}

// setFrozen makes every write wait, or go on.
func (d *disk) setFrozen(frozen bool) error {
	if d == nil || d.frozen == frozen {
		return nil
	}
	top, err := d.root.Open(".")
	if err != nil {
		return err
	}
	defer top.Close()
	request := map[bool]uintptr{true: freezeRequest, false: thawRequest}[frozen]
	if _, _, errno := syscall.Syscall(syscall.SYS_IOCTL, top.Fd(), request, 0); errno != 0 {
		return fmt.Errorf("freezing or thawing %s: %w", d.mount, errno)
	}
	d.frozen = frozen
	return nil
}

const fillerName = "filler"

// fill takes all free space but about so many bytes, as another program might.
func (d *disk) fill(spare int64) error {
	filler, err := d.root.Create(fillerName)
	if err != nil {
		return err
	}
	defer filler.Close()
	var size int64
	for chunk := int64(16 << 20); chunk >= 4096; {
		switch err := syscall.Fallocate(int(filler.Fd()), 0, size, chunk); {
		case err == nil:
			size += chunk
		case errors.Is(err, syscall.ENOSPC):
			chunk /= 2
		case !errors.Is(err, syscall.EINTR):
			return err
		}
	}
	return filler.Truncate(max(0, size-spare))
}

func (d *disk) unfill() error { return d.root.Remove(fillerName) }

// close unmounts the disk and removes it.
func (d *disk) close() error {
	if d.root != nil {
		_ = d.root.Close()
	}
	return errors.Join(d.hold.Close(), d.keeper.Wait(), os.RemoveAll(d.image), os.Remove(d.mount))
}

// probeDisk tries it on a disk of its own.
func probeDisk() error {
	if os.Geteuid() != 0 {
		return errors.New("it needs root, to mount an image file")
	}
	for _, program := range []string{"mkfs.ext4", "mount", "mountpoint", "fsfreeze", "umount"} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("it needs the program %s, from e2fsprogs or util-linux", program)
		}
	}
	dir, err := os.MkdirTemp("", "raftmq-chaos-")
	if err != nil {
		return err
	}
	d, err := newDisk(filepath.Join(dir, "disk"))
	if err == nil {
		err = errors.Join(d.setFrozen(true), d.setFrozen(false), d.close())
	}
	return errors.Join(err, os.Remove(dir))
}
