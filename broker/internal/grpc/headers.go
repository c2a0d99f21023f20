package grpc

import (
	"context"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/hex"
	"regexp"
	"strings"
	"time"

	"google.golang.org/grpc/metadata"
)

// maxSignatureAge is wide because clients write their local time as if it were UTC.
const maxSignatureAge = 24 * time.Hour

func header(ctx context.Context, name string) string {
	if values := metadata.ValueFromIncomingContext(ctx, name); len(values) > 0 {
		return values[0]
	}
	return ""
}

// signature is a call's access.Credentials. It signs only the date.
type signature struct {
	user, date string
	sum        []byte
	// stale says that the date is none, or far from now. Else what was signed for another protocol, or long ago, would do.
	stale bool
}

// parseSignature reads "MQv2-HMAC-SHA1 Credential=user/region/service, SignedHeaders=x-mq-date-time, Signature=hex".
func parseSignature(authorization, date string, now time.Time) *signature {
	s := &signature{date: date}
	parameters, known := strings.CutPrefix(authorization, "MQv2-HMAC-SHA1 ")
	if !known {
		return s
	}
	for parameter := range strings.SplitSeq(parameters, ",") {
		switch name, value, _ := strings.Cut(strings.TrimSpace(parameter), "="); name {
		case "Credential":
			s.user, _, _ = strings.Cut(value, "/")
		case "Signature":
			s.sum, _ = hex.DecodeString(value)
		}
	}
	signed, err := time.Parse("20060102T150405Z", date)
	if err != nil {
		signed, err = time.Parse(time.RFC3339, date)
	}
	s.stale = s.user != "" && (err != nil || now.Sub(signed).Abs() > maxSignatureAge)
	return s
}

// UserName implements access.Credentials.
func (s *signature) UserName() string { return s.user }

// Proves implements access.Credentials.
func (s *signature) Proves(password string) bool {
	mac := hmac.New(sha1.New, []byte(password))
	mac.Write([]byte(s.date))
	return hmac.Equal(mac.Sum(nil), s.sum) && !s.stale
}

// The languages whose clients need more than the others, by the names that RocketMQ's tools know.
const (
	golang = "GO"
	java   = "JAVA"
	nodeJS = "NODE_JS"
	dotNet = "DOTNET"
	python = "PYTHON"
)

var languages = map[string]string{
	"JAVA": java, "GO": golang, "GOLANG": golang, "PYTHON": python, "CPP": "CPP", "RUST": "RUST", "PHP": "PHP",
	"HTTP": nodeJS, "NODE_JS": nodeJS, "NODEJS": nodeJS, "DOTNET": dotNet, "DOT_NET": dotNet,
}

var versionPattern = regexp.MustCompile(`^[\w.+-]{1,32}$`)

// agentOf returns a client's language and version.
func agentOf(ctx context.Context) (language, version string) {
	if language = languages[strings.ToUpper(header(ctx, "x-mq-language"))]; language == "" {
		language = "OTHER"
	}
	if version = strings.Clone(header(ctx, "x-mq-client-version")); !versionPattern.MatchString(version) {
		version = "unknown"
	}
	return language, version
}
