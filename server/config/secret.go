package config

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"
)

const minSecretBytes = 16

// ResolveSecret returns the cluster secret, given directly or in a file, without
// the white space or byte-order mark that an editor may have put around it.
func ResolveSecret(secret, file string) (string, error) {
	if secret = strings.TrimSpace(secret); file == "" {
		if secret != "" && len(secret) < minSecretBytes {
			return "", invalid("secret", "it needs %d characters or more; `raftmq secret` makes one", minSecretBytes)
		}
		return secret, nil
	}
	if secret != "" {
		return "", invalid("secret-file", "a secret is given as well; keep one of the two")
	}
	secret, err := ReadSecret(file)
	if errors.Is(err, fs.ErrNotExist) {
		return "", invalid("secret-file", "%w; `raftmq secret FILE` makes one", err)
	} else if err != nil {
		return "", invalid("secret-file", "%w", err)
	}
	if len(secret) < minSecretBytes {
		return "", invalid("secret-file", "%s holds fewer than %d characters; remove it and run `raftmq secret FILE`", file, minSecretBytes)
	}
	return secret, nil
}

// ReadSecret returns the text of a file, without the white space or byte-order mark around it.
func ReadSecret(file string) (string, error) {
	data, err := readFile(file)
	if err == nil && !utf8.Valid(data) {
		err = fmt.Errorf("%s is not UTF-8 text; save it as UTF-8", file)
	}
	return strings.TrimSpace(strings.TrimPrefix(string(data), "\uFEFF")), err
}

// NewSecret returns a random secret of at least 128 bits.
func NewSecret() string { return rand.Text() }

// CreateSecretFile writes a new secret to file, for its owner alone, unless the
// file exists. It appears whole or not at all, however many processes race.
func CreateSecretFile(file string) (created bool, err error) {
	if _, err := os.Stat(file); err == nil {
		_, err = ResolveSecret("", file)
		return false, errors.Unwrap(err)
	}
	draft, err := os.CreateTemp(filepath.Dir(file), ".secret-*")
	if err != nil {
		return false, err
	}
	defer func() { _ = os.Remove(draft.Name()) }()
	_, err = draft.WriteString(NewSecret() + "\n")
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return false, err
	}
	if err = os.Link(draft.Name(), file); errors.Is(err, fs.ErrExist) {
		return false, nil
	}
	return err == nil, err
}
