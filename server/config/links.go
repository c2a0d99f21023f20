package config

import (
	"regexp"
	"slices"
	"strings"
)

// Kubernetes gives a container variables for each Service in its namespace, and Docker for each
// linked container, all under that one's name. For a name such as raftmq-namesrv they look like ours.
var (
	// linkedPort, as in NAME_PORT=tcp://10.0.0.1:9876, captures the name, the protocol and the port.
	linkedPort = regexp.MustCompile(`^(.+)_PORT=(tcp|udp|sctp)://(?:[0-9.]+|\[[0-9a-fA-F:.]+\]):(\d+)$`)
	// linkDetail is each of the others. No setting has such a name, or as a name such a value.
	linkDetail = regexp.MustCompile(`^[^=]+_(SERVICE_HOST=|SERVICE_PORT[_=]|PORT_\d+_(TCP|UDP|SCTP)[_=]|ENV_|NAME=/[^/]+/[^/]+$)`)
)

// isLink reports whether an entry of environ has the form of one that describes another container.
// It is certain unless the entry is a port that lacks the details that come with one.
func isLink(entry string, environ []string) (link, certain bool) {
	port := linkedPort.FindStringSubmatch(entry)
	if port == nil {
		return linkDetail.MatchString(entry), true
	}
	details := port[1] + "_PORT_" + port[3] + "_" + strings.ToUpper(port[2])
	return true, slices.ContainsFunc(environ, func(other string) bool { return strings.HasPrefix(other, details) })
}
