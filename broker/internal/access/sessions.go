package access

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"net/netip"
	"slices"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
)

const (
	sessionLifetime = 12 * time.Hour
	// signInPatience bounds the wait for the latest users, so that one can sign in to a cluster without a majority.
	signInPatience = time.Second
)

// Gate is the part of Control that a front end may use, for callers who have no connection of their own.
type Gate interface {
	TryPassword(from netip.AddrPort, password Password) Caller
	BeginSession(ctx context.Context, from netip.AddrPort, password Password) (_ Caller, token string, expires time.Time, _ error)
	Resume(from netip.AddrPort, token string) Caller
	EndSession(ctx context.Context, caller Caller) error
}

// sessionClaims are what a session's token says. Any node can check it, since its key follows from the user's password.
type sessionClaims struct {
	jwt.RegisteredClaims
	Generation int64 `json:"gen"`
	// Revision is the user's, in a session that began before the cluster could store generations. Any change to the user ends that.
	Revision int64 `json:"rev,omitempty"`
}

// sessionKey mixes in a secret, which keeps a token from serving to test guesses at the password.
func (c *Control) sessionKey(secret, password string) []byte {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte("raftmq session\x00" + c.Core.Metadata.Roster().ClusterID + "\x00" + password))
	return mac.Sum(nil)
}

// sessionSecrets are those under which a token is good, newest first. Without any it is just the empty one.
func (c *Control) sessionSecrets() []string {
	if secrets := slices.DeleteFunc(slices.Clone(c.Secrets), func(secret string) bool { return secret == "" }); len(secrets) > 0 {
		return secrets
	}
	return []string{""}
}

// commonSecret is the oldest, until the passwords are sealed under the newest, which shows that every node has that.
func (c *Control) commonSecret() string {
	secrets := c.sessionSecrets()
	if slices.Index(c.Keys.IDs(), c.Core.Metadata.Tables().Sealing().KeyID) == 0 {
		return secrets[0]
	}
	return secrets[len(secrets)-1]
}

// TryPassword is SignIn that logs a refusal.
func (c *Control) TryPassword(from netip.AddrPort, password Password) Caller {
	caller := c.SignIn(from, password)
	if caller.User.Name != password.User {
		c.LogRefusal.Do(func() {
			c.Core.Logger.Warn("refused a sign-in; more are not logged for a while", "from", from)
		})
	}
	return caller
}

// BeginSession returns a token that stands for a password until the session expires or is ended.
func (c *Control) BeginSession(ctx context.Context, from netip.AddrPort, password Password) (_ Caller, token string, expires time.Time, _ error) {
	ctx, cancel := context.WithTimeout(ctx, signInPatience)
	defer cancel()
	_ = c.Core.Metadata.Refresh(ctx)
	generation, _ := c.Core.Metadata.Tables().Session(password.User, "")
	caller := c.TryPassword(from, password)
	if caller.User.Name == "" {
		return caller, "", expires, core.Unauthenticated.Errorf("the user or the password is wrong, or the user is disabled")
	}
	until := jwt.NewNumericDate(c.Core.Clock.Now().Add(sessionLifetime))
	claims := sessionClaims{RegisteredClaims: jwt.RegisteredClaims{Subject: caller.User.Name, ID: rand.Text(), ExpiresAt: until}, Generation: generation}
	if !c.Core.Metadata.Tables().Accepts(&fsm.EndSession{}) {
		claims.Revision = caller.User.Revision
	}
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString(c.sessionKey(c.commonSecret(), caller.User.Password))
	c.Core.Logger.Info("a user signed in", "user", caller.User.Name, "from", from)
	return caller, token, until.Time, err
}

// sessionToken is the Credentials of a caller who has signed in.
type sessionToken struct {
	control *Control
	text    string
	claims  sessionClaims
}

func (t *sessionToken) UserName() string { return t.claims.Subject }

func (t *sessionToken) Proves(password string) bool {
	var keys jwt.VerificationKeySet
	for _, secret := range t.control.sessionSecrets() {
		keys.Keys = append(keys.Keys, t.control.sessionKey(secret, password))
	}
	_, err := jwt.Parse(t.text, func(*jwt.Token) (any, error) { return keys, nil }, jwt.WithStrictDecoding(),
		jwt.WithValidMethods([]string{jwt.SigningMethodHS256.Name}), jwt.WithExpirationRequired(), jwt.WithTimeFunc(t.control.Core.Clock.Now))
	metadata := t.control.Core.Metadata.Tables()
	user, _ := metadata.User(t.claims.Subject)
	generation, ended := metadata.Session(t.claims.Subject, t.claims.ID)
	// A later generation or revision is one that this node has yet to hear of.
	return err == nil && !ended && t.claims.Generation >= generation && (t.claims.Revision == 0 || t.claims.Revision >= user.Revision)
}

// Resume is SignIn with the token of a session.
func (c *Control) Resume(from netip.AddrPort, text string) Caller {
	token := &sessionToken{control: c, text: text}
	if _, _, err := jwt.NewParser().ParseUnverified(text, &token.claims); err != nil {
		return c.Anonymous(from)
	}
	caller := c.SignIn(from, token)
	if caller.User.Name != "" {
		caller.session = &token.claims
	}
	return caller
}

// EndSession has every node refuse the token that a caller came with.
func (c *Control) EndSession(ctx context.Context, caller Caller) error {
	claims := caller.session
	if claims == nil {
		return core.Invalid.Errorf("the request has no session to end; give its token in the header Authorization: Bearer")
	}
	if err := c.Core.Metadata.Do(&fsm.EndSession{User: claims.Subject, ID: claims.ID, Until: claims.ExpiresAt.UnixMilli()}, nil); err != nil {
		return err
	}
	return c.Core.Metadata.Refresh(ctx)
}
