package harness

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// farSocket returns the name that /proc has for the socket at the other end of a
// loopback connection. It asks sock_diag(7), since reading /proc/net/tcp for each
// connection is slow enough to starve a cluster.
func farSocket(conn net.Conn) (string, error) {
	const (
		sockDiagByFamily = 20
		requestBytes     = syscall.NLMSG_HDRLEN + 56 // inet_diag_req_v2
		inodeAt          = syscall.NLMSG_HDRLEN + 68 // in inet_diag_msg
	)
	far, near := conn.RemoteAddr().(*net.TCPAddr), conn.LocalAddr().(*net.TCPAddr)
	request := make([]byte, requestBytes)
	binary.NativeEndian.PutUint32(request, requestBytes)
	binary.NativeEndian.PutUint16(request[4:], sockDiagByFamily)
	binary.NativeEndian.PutUint16(request[6:], syscall.NLM_F_REQUEST)
	query := request[syscall.NLMSG_HDRLEN:]
	query[0], query[1] = syscall.AF_INET, syscall.IPPROTO_TCP
	binary.BigEndian.PutUint16(query[8:], uint16(far.Port))
	binary.BigEndian.PutUint16(query[10:], uint16(near.Port))
	copy(query[12:], far.IP.To4())
	copy(query[28:], near.IP.To4())
	binary.NativeEndian.PutUint64(query[48:], ^uint64(0)) // any cookie

	fd, err := syscall.Socket(syscall.AF_NETLINK, syscall.SOCK_RAW|syscall.SOCK_CLOEXEC, syscall.NETLINK_INET_DIAG)
	if err != nil {
		return "", err
	}
	diag := os.NewFile(uintptr(fd), "sock_diag")
	defer diag.Close()
	if _, err := diag.Write(request); err != nil {
		return "", err
	}
	answer := make([]byte, 1024)
	if _, err := diag.Read(answer); err != nil {
		return "", err
	}
	if binary.NativeEndian.Uint16(answer[4:]) != sockDiagByFamily {
		return "", errors.New("sock_diag does not know the socket")
	}
	return fmt.Sprintf("socket:[%d]", binary.NativeEndian.Uint32(answer[inodeAt:])), nil
}

func holdsSocket(pid int, socket string) bool {
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid)) // the pattern is well formed
	return slices.ContainsFunc(files, func(file string) bool {
		target, _ := os.Readlink(file) // it may have been closed since
		return target == socket
	})
}
