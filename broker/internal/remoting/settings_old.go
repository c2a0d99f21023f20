package remoting

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"strings"

	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/settings"
	"github.com/raftmq/raftmq/transport"
)

// AskFlags is a service.AskFlags. A member at feature level 1 tells its flags only to a
// client. The request is not signed, since a signature can be replayed; so a member with access
// control on shows just that, and not its name.
func AskFlags(ctx context.Context, log *slog.Logger, address string, own settings.Texts) (string, settings.Texts, error) {
	response, err := askForSettings(ctx, log, address, nil)
	if err == nil && strings.Contains(response.Remark, "takes only TLS") {
		// Nodes are given no authority to check a certificate with, and nothing secret is sent.
		response, err = askForSettings(ctx, log, address, &tls.Config{InsecureSkipVerify: true})
	}
	switch {
	case err != nil:
		return "", nil, err
	case response.Code == protocol.NoPermission:
		return "", settings.Texts{settings.ACL.Name: "true"}, nil
	case response.Code != protocol.Success:
		return "", nil, fmt.Errorf("%s answers with code %d", address, response.Code)
	}
	properties, err := parseProperties(response.Body)
	if err != nil || properties["node"] == "" {
		return "", nil, fmt.Errorf("no member answers at %s", address)
	}
	return properties["node"], flagsOf(properties, own), nil
}

func askForSettings(ctx context.Context, log *slog.Logger, address string, secured *tls.Config) (*transport.Command, error) {
	conn, err := transport.Dial(ctx, address, transport.DialOptions{TLS: secured, MaxFrameBytes: 2 * maxPropertiesBytes, Logger: log})
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.Call(ctx, &transport.Command{Code: protocol.GetBrokerConfig})
}

// flagsOf cannot tell whether a default was spelt out, and takes it to be as on this node.
func flagsOf(properties map[string]string, own settings.Texts) settings.Texts {
	flags, defaults := settings.Texts{}, settings.Defaults().Texts()
	for key, k := range brokerKeys {
		value, err := settings.Normalize(k.setting, k.text(properties[key]))
		switch {
		case err != nil:
		case value == defaults[k.setting] && value != own[k.setting]:
			flags[k.setting] = ""
		default:
			flags[k.setting] = value
		}
	}
	return flags
}
