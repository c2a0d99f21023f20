package config

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// injected returns what Kubernetes defines for a Service, and Docker for a link, of some name.
func injected(service, protocol, ip, address string) (environ []string) {
	url, port := protocol+"://"+address+":9999", "PORT_9999_"+strings.ToUpper(protocol)
	for _, entry := range []string{
		"SERVICE_HOST=" + ip, "SERVICE_PORT=9999", "SERVICE_PORT_HTTP=9999",
		"PORT=" + url, port + "=" + url, port + "_PROTO=" + protocol, port + "_PORT=9999", port + "_ADDR=" + ip, port + "_START=" + url,
		"NAME=/web/" + service, "ENV_RAFTMQ_ID=n7",
	} {
		environ = append(environ, strings.ToUpper(strings.ReplaceAll(service, "-", "_"))+"_"+entry)
	}
	return environ
}

func TestNoServiceOrLinkChangesASettingOrDrawsAWarning(t *testing.T) {
	services := []string{"raftmq", "raftmq-0", "raftmq-headless"}
	for _, setting := range names(new(Settings).Flags()) {
		require.NotRegexp(t, linkDetail, Variable(setting)+"=x")
		words := strings.Split(setting, "-")
		for i := range words {
			services = append(services, "raftmq-"+strings.Join(words[:i+1], "-"))
		}
	}
	for _, service := range services {
		for _, environ := range [][]string{
			injected(service, "tcp", "10.96.0.7", "10.96.0.7"), injected(service, "udp", "fd00::7", "[fd00::7]"), injected(service, "sctp", "10.96.0.7", "10.96.0.7"),
		} {
			s, warnings, err := load(t, "", "", environ...)
			require.NoError(t, err, service)
			require.Empty(t, warnings, service)
			require.Equal(t, Default(), s, service)
		}
	}
}

func TestMistakesAreStillFoundAmongAServicesVariables(t *testing.T) {
	service := injected("raftmq-namesrv", "tcp", "10.96.0.7", "10.96.0.7")
	s, warnings, err := load(t, "", "namesrv-port: 7000", append(service, "RAFTMQ_HTTP_PORT=tcp://10.0.0.1:7001", "RAFTMQ_PEER_PROT=7002")...)
	require.NoError(t, err)
	require.Equal(t, []int{7000, DefaultHTTPPort}, []int{s.NameServerPort, s.HTTPPort})
	require.Len(t, warnings, 2)
	require.Contains(t, warnings[0], "RAFTMQ_HTTP_PORT is ignored")
	require.Contains(t, warnings[1], "did you mean RAFTMQ_PEER_PORT?")

	for _, mistake := range []string{"HTTP_PORT=10.0.0.1:7001", "HTTP_PORT=http://10.0.0.1:7001", "HTTP_PORT=tcp://node1:7001", "CLUSTER_NAME=a/b"} {
		variable, _, _ := strings.Cut(mistake, "=")
		_, _, err := load(t, "", "", append(service, variablePrefix+mistake)...)
		require.ErrorContains(t, err, variable+`: "`)
	}
}
