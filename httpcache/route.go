package httpcache

import (
	"net/http"
	"net/url"
)

// Next is the handler behind the cache, in a server whose handlers return errors.
//
// An error counts as a failure of the origin: it is never stored, and stale-if-error
// covers it. One with a method StatusCode() int that returns less than 500 counts as a
// response of that status which cannot be stored.
type Next = func(http.ResponseWriter, *http.Request) error

// The reasons that a gateway can give in [Route.Bypass].
const (
	// ReasonHandleResponse is for a route that acts on the origin's response, and may do so by client.
	ReasonHandleResponse Reason = "handle-response"
	// ReasonBalancing is for a route that chooses its upstream by the request.
	ReasonBalancing Reason = "balancing"
	// ReasonPlaceholder is for a route whose settings read a value that the gateway cannot put in the key.
	ReasonPlaceholder Reason = "placeholder"
	// ReasonPlugin is for a route with a part whose effect the gateway does not know.
	ReasonPlugin Reason = "plugin"
)

// Route is what a gateway knows of one request. Only Next is required.
type Route struct {
	// Next answers what the cache cannot. For a response that may be stored it runs on
	// another goroutine, with a copy of the request that has the same context values.
	Next Next
	// Refresh returns the handler for a background refresh, which runs after the request
	// has ended and without its context values. It is called during that request, and is
	// the place to copy the route's variables. If it is nil, Next is used.
	Refresh func(*http.Request) Next

	// Scope is added to the key. Routes that give one URL different meanings need
	// different scopes.
	Scope string
	// LaterFields are request fields, in canonical form, that Next sets from what it knows of
	// the client. The cache cannot see them, so it stores no response that varies by one.
	LaterFields []string
	// URL is what the client asked for, if the request has been rewritten since. It is
	// added to the key, and rules and purges go by its path and query.
	URL *url.URL
	// Rules replace the cache's, for this request.
	Rules *RuleSet
	// Bypass is the gateway's own reason to send the request straight to Next, untouched.
	// A write still purges. It must be one of the constants of type [Reason].
	Bypass Reason

	// User is whom the gateway has authenticated, if anybody. The request then has
	// credentials, whatever its header says.
	User string

	// Site labels the request in [Cache.RequestCountsByLabel]. It must come from the
	// gateway's configuration, and not from the request.
	Site string

	// Origin names the upstream that Next calls. Each origin has a limit of its own, so
	// that one which is overloaded does not hold up the others.
	Origin string
	// MaxConcurrentLoads is a ceiling on the requests at that origin. Zero is none.
	MaxConcurrentLoads int

	isRouter bool // Next is the router of a Handler
}
