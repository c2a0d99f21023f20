package remoting

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/raftmq/raftmq/broker/internal/admin"
	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/settings"
	"github.com/raftmq/raftmq/transport"
)

const maxPropertiesBytes = 64 << 10

// brokerKey is RocketMQ's name for a setting. unit is that of a time which it writes as a bare number.
type brokerKey struct {
	setting string
	unit    time.Duration
}

var brokerKeys = map[string]brokerKey{
	"fileReservedTime":            {settings.Retention.Name, time.Hour},
	"messageDelayLevel":           {settings.DelayLevels.Name, 0},
	"transactionTimeOut":          {settings.TransactionTimeout.Name, time.Millisecond},
	"transactionCheckInterval":    {settings.TransactionCheckInterval.Name, time.Millisecond},
	"transactionCheckMax":         {settings.TransactionMaxChecks.Name, 0},
	"autoCreateTopicEnable":       {settings.AutoCreateTopics.Name, 0},
	"autoCreateSubscriptionGroup": {settings.AutoCreateGroups.Name, 0},
	"maxMessageSize":              {settings.MaxMessageSize.Name, 0},
	"aclEnable":                   {settings.ACL.Name, 0},
}

// fixedBrokerKeys say in RocketMQ's words what is always so. mqadmin 4.9's exportConfigs fails without them.
var fixedBrokerKeys = map[string]any{
	"brokerId": protocol.MasterID, "brokerRole": "SYNC_MASTER", "flushDiskType": "SYNC_FLUSH", "slaveReadEnable": false,
	"enablePropertyFilter": true, "filterServerNums": 0, "traceOn": true, "traceTopicEnable": true, "msgTraceTopicName": protocol.TraceTopic,
}

// text turns RocketMQ's way of writing a value into that of the flag.
func (k brokerKey) text(value string) string {
	if _, err := strconv.ParseFloat(value, 64); err != nil || k.unit == 0 {
		return value
	}
	value += map[time.Duration]string{time.Hour: "h", time.Millisecond: "ms"}[k.unit]
	if d, err := time.ParseDuration(value); err == nil && k.unit == time.Hour && d > time.Millisecond {
		return d.Round(time.Millisecond).String() // a fraction of an hour is inexact
	}
	return value
}

// showSettings answers in the form of a Java properties file.
func showSettings(c *call, a *admin.Admin) (*transport.Command, error) {
	node, live := a.InForce()
	values := map[string]any{"brokerClusterName": c.ClusterName(), "node": node, "listenPort": c.conn.LocalAddr().Port()}
	if !c.port.isNameServer() {
		maps.Copy(values, fixedBrokerKeys)
		values["brokerName"], values["useTLS"] = c.port.group.Name(), c.port.server.config.RequireTLS
		texts := live.Texts()
		for key, k := range brokerKeys {
			values[key] = texts[k.setting]
		}
		maps.Copy(values, map[string]any{
			"maxMessageSize": live.MaxMessageBytes, "fileReservedTime": strconv.FormatFloat(live.Retention.Hours(), 'f', -1, 64),
			"transactionTimeOut": live.Transactions.Timeout.Milliseconds(), "transactionCheckInterval": live.Transactions.CheckInterval.Milliseconds(),
		})
	} else {
		values["orderMessageEnable"] = false
	}
	response := &transport.Command{Fields: transport.Fields{{Key: "version", Value: "{}"}}}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		response.Body = fmt.Appendf(response.Body, "%s=%v\n", name, values[name])
	}
	return response, nil
}

// changeSettings takes RocketMQ's keys, and the names of the flags. It changes the whole cluster, whichever broker is asked.
func changeSettings(c *call, t *admin.Trusted) (*transport.Command, error) {
	properties, err := parseProperties(c.Body)
	if err != nil {
		return nil, err
	}
	changes := map[string]*string{}
	for _, key := range slices.Sorted(maps.Keys(properties)) {
		c.subject = append(c.subject, key+"="+properties[key])
		k, known := brokerKeys[key]
		switch {
		case !known && settings.CheckName(key) != nil:
			return nil, core.Invalid.Errorf("%.60q cannot be changed here; give one of %s, or a name from `raftmq config list`. A node's own settings are in its flags or file",
				key, strings.Join(slices.Sorted(maps.Keys(brokerKeys)), ", "))
		case !known:
			k.setting = key
		}
		if changes[k.setting] != nil {
			return nil, core.Invalid.Errorf("two keys name the setting %s; give one", k.setting)
		}
		changes[k.setting] = new(k.text(properties[key]))
	}
	return nil, t.ChangeSettings(changes)
}

// parseProperties reads the plain key=value lines that RocketMQ's tools write, which have no escapes.
func parseProperties(body []byte) (map[string]string, error) {
	if len(body) > maxPropertiesBytes {
		return nil, core.Invalid.Errorf("the settings take %d bytes; send at most %d", len(body), maxPropertiesBytes)
	}
	properties := map[string]string{}
	for line := range strings.Lines(string(body)) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		key, value, found := strings.Cut(line, "=")
		key = strings.TrimSpace(key)
		if _, repeated := properties[key]; !found || repeated {
			return nil, core.Invalid.Errorf("%.60q is not key=value, or repeats a key; give each setting on one line", line)
		}
		properties[key] = strings.TrimSpace(value)
	}
	return properties, nil
}
