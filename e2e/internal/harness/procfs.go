package harness

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
)

// farSocket returns the inode of the socket at the other end of a loopback
// connection, or "" if it is gone.
func farSocket(conn net.Conn) string {
	local := fmt.Sprintf(":%04X", conn.RemoteAddr().(*net.TCPAddr).Port)
	remote := fmt.Sprintf(":%04X", conn.LocalAddr().(*net.TCPAddr).Port)
	// The kernel may skip a row while other sockets come and go.
	for range 3 {
		if inode := findSocket(local, remote); inode != "" {
			return inode
		}
	}
	return ""
}

func findSocket(localPort, remotePort string) (inode string) {
	table, err := os.Open("/proc/net/tcp")
	if err != nil {
		return ""
	}
	defer table.Close()
	for rows := bufio.NewScanner(table); rows.Scan(); {
		f := strings.Fields(rows.Text())
		if len(f) > 9 && strings.HasSuffix(f[1], localPort) && strings.HasSuffix(f[2], remotePort) && f[9] != "0" {
			return f[9]
		}
	}
	return ""
}

func holdsSocket(pid int, inode string) bool {
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid)) // the pattern is well formed
	for _, file := range files {
		if target, _ := os.Readlink(file); target == "socket:["+inode+"]" {
			return true
		}
	}
	return false
}
