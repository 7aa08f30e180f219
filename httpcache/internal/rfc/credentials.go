package rfc

import (
	"slices"
	"strings"
)

// FieldKind is what a request field's name says of its value.
type FieldKind uint8

const (
	Ordinary   FieldKind = iota
	Credential           // it says who the user is
	Tenant               // it says whose site or data is meant
	Routing              // it changes what the URL means, as one that tells the scheme does
)

var (
	// A name that has one of these anywhere is a credential. A false match costs
	// some hits, and a missed one shows one user's page to another.
	credentialWords = []string{
		"access", "account", "auth", "bearer", "cert", "clientid", "consumer", "cookie", "credential", "csrf", "customer",
		"email", "groups", "hmac", "identity", "jwt", "key", "login", "member", "oidc", "passw", "principal", "role",
		"saml", "secret", "session", "signature", "sslclient", "ticket", "token", "user", "xsrf",
	}
	// These are too short to look for inside other words.
	credentialEndings = []string{"-uid", "-sid", "-otp", "-sub"}
	tenantWords       = []string{"tenant", "orgid", "organization", "organisation", "workspace"}

	// Browsers, CDNs and tracing send these with any request.
	harmlessWords    = []string{"useragent", "usercountry", "authority", "idempotency", "accesscontrol"}
	harmlessPrefixes = []string{"sec-", "uberctx-", "ot-baggage-", "x-datadog-", "x-posthog-", "x-newrelic-", "x-instana-"}

	// wordStarts has a bit for the first two letters of each word, which rules out
	// most names in one pass.
	wordStarts = func() (starts [32]uint32) {
		for _, word := range slices.Concat(credentialWords, tenantWords) {
			starts[word[0]%32] |= 1 << (word[1] % 32)
		}
		return starts
	}()
)

// KindOf judges a field by the words in its name, in any letter case and with any
// separators: apikey, X-Api-Key and X_API_KEY are alike.
func KindOf(name string) FieldKind {
	var lowerSpace, joinedSpace [64]byte
	lower, joined := lowerSpace[:0], joinedSpace[:0]
	for _, c := range []byte(name) {
		if c == '-' || c == '_' {
			lower = append(lower, '-')
		} else {
			lower, joined = append(lower, c|0x20), append(joined, c|0x20)
		}
	}
	kind := Ordinary
	for i := 0; i+1 < len(joined) && kind != Credential; i++ {
		switch rest := joined[i:]; {
		case wordStarts[rest[0]%32]&(1<<(rest[1]%32)) == 0:
		case startsWithAny(rest, credentialWords):
			kind = Credential
		case startsWithAny(rest, tenantWords):
			kind = Tenant
		}
	}
	if len(lower) > 4 && slices.Contains(credentialEndings, string(lower[len(lower)-4:])) {
		kind = Credential
	}
	if kind == Ordinary && routes(joined) {
		kind = Routing
	}
	if kind == Ordinary || startsWithAny(lower, harmlessPrefixes) ||
		slices.ContainsFunc(harmlessWords, func(word string) bool { return strings.Contains(string(joined), word) }) {
		return Ordinary
	}
	return kind
}

func startsWithAny(text []byte, words []string) bool {
	for _, word := range words {
		if len(text) >= len(word) && text[0] == word[0] && string(text[:len(word)]) == word {
			return true
		}
	}
	return false
}
