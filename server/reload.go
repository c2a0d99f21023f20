package server

import (
	"fmt"
	"strings"

	"github.com/raftmq/raftmq/server/config"
)

// Reload takes those of the settings that can change while the node runs, and reads the certificate
// again. After an error the node is as it was. Calls must not overlap.
func (s *Server) Reload(next config.Settings) error {
	r, err := s.settings.Reload(next)
	if err != nil && len(r.NeedRestart) > 0 {
		return fmt.Errorf("%w; these change only at a restart: %s", err, strings.Join(r.NeedRestart, ", "))
	}
	if err == nil {
		err = checkFittedSegments(r.Settings, s.node.Roster().SegmentBytes)
	}
	if err == nil && s.certificate != nil {
		err = s.certificate.follow(r.TLSCert, r.TLSKey)
	}
	if err != nil {
		return err
	}
	s.settings = r.Settings
	s.broker.SetFlags(r.Shared(), r.Given)
	if len(r.NeedRestart) > 0 {
		s.log.Warn("these settings have changed, and take effect only at a restart", "settings", strings.Join(r.NeedRestart, ","))
	}
	s.log.Info("reloaded the configuration", "changed", strings.Join(r.Applied, ","))
	return nil
}
