package httpcache

import (
	"crypto/sha256"
	"slices"
	"strings"

	"github.com/xfetch/xfetch/httpcache/internal/rfc"
)

// credential names what in a request identifies a user. It never holds a value.
type credential struct {
	kind credentialKind
	name string // of a header or a cookie
}

// credentialKind is in order of what is best reported, if a request has several.
type credentialKind uint8

const (
	noCredential credentialKind = iota
	inCookie
	inHeader
	inURL
	inCertificate
	fromGateway
)

// maxCredentialName keeps a client from filling logs through the name of a cookie.
const maxCredentialName = 80

func (c credential) String() string {
	kind := [...]string{"", "cookie", "header", "url", "certificate", "user"}[c.kind]
	if len(c.name) > maxCredentialName || !rfc.IsToken(c.name) {
		return kind
	}
	return kind + ":" + c.name
}

// found notes a credential that is not in the key. Headers come in no order, and
// equal requests should report the same one.
func (t *traits) found(kind credentialKind, name string) {
	t.credentials = true
	if old := t.credential; kind > old.kind || kind == old.kind && name < old.name {
		t.credential = credential{kind, name}
	}
}

// identify settles whose entries the request uses.
func (q *lookup) identify() {
	t := &q.traits
	if q.route.User != "" {
		t.found(fromGateway, "")
	}
	if userKey := q.cache.options.UserKey; userKey != nil {
		q.user = userKey(q.request)
	}
	switch {
	case q.user != "" || t.credentials && q.rule.PerUser:
		t.who, t.secret = rfc.OneUser, true
	case t.credentials:
		t.who, t.secret = rfc.Credentialed, true
	}
}

// appendUser appends a hash of what identifies the request's one user.
func (q *lookup) appendUser(b []byte) []byte {
	start := len(b)
	if q.rule.PerUser {
		b = q.appendCredentials(appendPart(b, q.user))
	} else {
		b = append(b, q.user...)
	}
	q.traits.user = sha256.Sum256(b[start:])
	return append(append(b[:start], '@'), q.traits.user[:]...)
}

// appendCredentials appends all of them, since the cache cannot know which one the origin reads.
func (q *lookup) appendCredentials(b []byte) []byte {
	r := q.request
	b = appendPart(appendPart(b, q.route.User), r.URL.User.String())
	if r.TLS != nil && len(r.TLS.PeerCertificates) > 0 {
		b = appendPart(append(b, 't'), string(r.TLS.PeerCertificates[0].Raw))
	}
	var space [8]string
	names := append(space[:0], q.cache.options.CredentialHeaders...)
	for name := range r.Header {
		if name != "Cookie" && rfc.KindOf(name) == rfc.Credential {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	for _, name := range names {
		b = appendPart(append(b, 'h'), name)
		for _, line := range r.Header[name] {
			b = appendPart(append(b, 'l'), line)
		}
	}
	for name, pair := range rfc.Cookies(r.Header["Cookie"]) {
		if !rfc.IsInertCookie(name) {
			b = appendPart(append(b, 'c'), pair)
		}
	}
	return b
}

// cookieName is empty for a cookie with no "=", whose name would be its value.
func cookieName(name, pair string) string {
	if _, value, _ := strings.Cut(pair, "="); strings.Trim(value, "=") == "" {
		return "" // also a bare token with base64's padding
	}
	return name
}
