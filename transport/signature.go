package transport

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"io"
	"slices"
	"strings"
)

// The fields of a signed request.
const (
	UserField      = "AccessKey"
	SignatureField = "Signature"
)

// Sign adds a user's name and signature to a request.
func Sign(request *Command, user, password string) {
	request.Fields.Add(UserField, user)
	request.Fields.Add(SignatureField, signature(request, password, ""))
}

// SignedWith reports whether a request's signature was made with password.
func SignedWith(request *Command, password string) bool {
	given := []byte(request.Fields.Get(SignatureField))
	// The Go client leaves the first of these fields out, and Java up to 4.9.3 the second.
	for _, unsigned := range []string{"", "SecurityToken", "_UNIQUE_KEY_QUERY"} {
		if (unsigned == "" || request.Fields.Get(unsigned) != "") && hmac.Equal(given, []byte(signature(request, password, unsigned))) {
			return true
		}
	}
	return false
}

// signature is the HMAC-SHA1 of the fields' values, in the order of their names, and of the body.
func signature(request *Command, password, unsigned string) string {
	fields := slices.Clone(request.Fields)
	slices.SortStableFunc(fields, func(a, b Field) int { return strings.Compare(a.Key, b.Key) })
	mac := hmac.New(sha1.New, []byte(password))
	for i, field := range fields {
		overridden := i+1 < len(fields) && fields[i+1].Key == field.Key
		if !overridden && field.Key != SignatureField && field.Key != unsigned {
			_, _ = io.WriteString(mac, field.Value) // a hash takes anything
		}
	}
	_, _ = mac.Write(request.Body)
	return base64.StdEncoding.EncodeToString(mac.Sum(nil))
}
