package httpcache

import (
	"slices"
	"time"

	"github.com/xfetch/xfetch/httpcache/internal/rfc"
)

// Outcome is how a request was answered.
type Outcome uint8

const (
	// OutcomeHit is a fresh response from the cache.
	OutcomeHit Outcome = iota
	// OutcomeStale is an expired response that a stale window allowed.
	OutcomeStale
	// OutcomeCollapsed is the response that another client's request fetched.
	OutcomeCollapsed
	// OutcomeMiss is a response that this request fetched for the cache.
	OutcomeMiss
	// OutcomeRevalidated is a stored response for which this request got a 304.
	OutcomeRevalidated
	// OutcomePass is a request that the origin answered, with nothing stored.
	OutcomePass
	// OutcomeBypass is a request that went to the origin without a look in the cache.
	OutcomeBypass
	// OutcomeError is a request for which the cache got no response.
	OutcomeError
)

var outcomeNames = [...]string{"hit", "stale", "collapsed", "miss", "revalidated", "pass", "bypass", "error"}

func (o Outcome) String() string { return outcomeNames[o] }

// Reason says why a request was no hit, in the word that Cache-Status has for it,
// such as "set-cookie". It is empty for a hit. docs/http.md lists the words.
type Reason string

func (r Reason) String() string { return string(r) }

const (
	// The values of fwd in Cache-Status (RFC 9211 §2.2).
	reasonURIMiss  Reason = "uri-miss"
	reasonVaryMiss Reason = "vary-miss"
	reasonStale    Reason = "stale"
	reasonRequest  Reason = "request"
	reasonMethod   Reason = "method"

	reasonRule            Reason = "rule"
	reasonUpgrade         Reason = "upgrade"
	reasonRequestBody     Reason = "request-body"
	reasonPrecondition    Reason = "precondition"
	reasonConnection      Reason = "connection-field"
	reasonLongURL         Reason = "long-url"
	reasonNonce           Reason = "nonce"
	reasonNotAQuery       Reason = "not-a-query"
	reasonRequestTooLarge Reason = "request-too-large"

	reasonRequestNoStore Reason = "request-no-store"
	reasonPartial        Reason = "partial"
	reasonTooLarge       Reason = "too-large"
	reasonNoRoom         Reason = "no-room"
	reasonUnfinished     Reason = "unfinished"
	reasonGraphQLErrors  Reason = "graphql-errors"
	reasonExpired        Reason = "expired"
	reasonTimeout        Reason = "timeout"
	reasonUnshared       Reason = "not-shared"
	reasonClosed         Reason = "closed"

	reasonRevalidating Reason = "stale-while-revalidate"
	reasonStaleIfError Reason = "stale-if-error"
	reasonOriginError  Reason = "origin-error"
	reasonOverloaded   Reason = "overloaded"
	reasonClientLeft   Reason = "client-left"
	reasonOnlyIfCached Reason = "only-if-cached"
)

// reasons gives each a number, for counts and marks.
var reasons = [...]Reason{
	"", reasonURIMiss, reasonVaryMiss, reasonStale, reasonRequest, reasonMethod,
	rfc.RefusedNoStore, rfc.RefusedPrivate, rfc.RefusedNoCache, rfc.RefusedStatus, rfc.RefusedNoLifetime, rfc.RefusedVary,
	rfc.RefusedEventStream, rfc.RefusedTrailers, rfc.RefusedCredentials, rfc.RefusedSetCookie,
	reasonRule, reasonUpgrade, reasonRequestBody, reasonPrecondition, reasonConnection, reasonLongURL, reasonNonce,
	reasonRequestNoStore, reasonPartial, reasonTooLarge, reasonNoRoom, reasonExpired, reasonTimeout, reasonUnshared, reasonClosed,
	reasonRevalidating, reasonStaleIfError, reasonOriginError, reasonOverloaded, reasonClientLeft, reasonOnlyIfCached,
	reasonNotAQuery, reasonRequestTooLarge, reasonUnfinished, reasonGraphQLErrors, ReasonHandleResponse, ReasonBalancing, ReasonPlaceholder, ReasonPlugin,
}

func (r Reason) number() int { return slices.Index(reasons[:], r) }

// Report is what became of one request: see [Options.OnRequest].
type Report struct {
	Outcome Outcome
	Reason  Reason
	// Credential says what identified a user, if Reason is "credentials": "cookie:sid",
	// "header:Authorization", "url", "certificate", or "user" for [Route.User]. It never holds a value.
	Credential string
	// OriginStatus is the origin's answer to this very request, or 0 if there was none.
	OriginStatus int
	// OriginTime is how long this request spent at the origin: until the header, for
	// a response that was streamed.
	OriginTime time.Duration
	// LoadTime is how long the origin took over a stored response, whoever fetched it.
	LoadTime time.Duration
}
