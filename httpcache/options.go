package httpcache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/httpcache/internal/rfc"
	"github.com/xfetch/xfetch/xfetch"
)

const (
	defaultMaxBytes     = 256 << 20
	defaultMaxBodyBytes = 8 << 20
	defaultLoadTimeout  = 30 * time.Second
)

// Options configure a [Handler] or a [Transport]. The zero value is safe.
type Options struct {
	// MaxBytes bounds the stored bodies, headers and keys. The default is 256 MiB.
	MaxBytes int64
	// MaxBodyBytes is the largest body that is stored; a larger one is streamed.
	// The default is 8 MiB, or half of MaxBytes if that is less.
	MaxBodyBytes int64

	// DefaultTTL is the lifetime of a response that states none, if its status
	// is cacheable by default or it is marked public. Zero leaves it unstored.
	DefaultTTL time.Duration
	// Heuristic gives such a response a tenth of the time since its
	// Last-Modified, up to a day. DefaultTTL then applies to those without one.
	Heuristic bool

	// Rules change how requests are cached, by host and path. The first that
	// matches applies. [Cache.SetRules] replaces them.
	Rules []Rule

	// CredentialHeaders names request fields that identify a user, in addition to
	// Cookie and those with a word such as auth, key, token or user in their name.
	CredentialHeaders []string
	// UserKey turns on per-user caching. A request for which it returns a key
	// has that user's own entries, which may hold responses that are private or
	// not marked public. Requests with equal keys see each other's responses, so
	// the key must be proof of identity: a token, or the result of checking one.
	// A request for which it returns "" is treated as if there were no UserKey.
	UserKey func(*http.Request) string

	// ClientRevalidation lets a request's no-cache, max-age and min-fresh send
	// it to the origin. It is off because any client could then defeat the cache.
	ClientRevalidation bool

	// RefreshContext returns the values for a background refresh, which
	// otherwise has none. It runs on the goroutine of the request that sets the
	// refresh off, and must copy values and not wrap that request's context.
	RefreshContext func(request context.Context) context.Context

	// OnRequest is told what became of each request, for an access log. It runs on
	// the request's goroutine, as ServeHTTP, Serve or RoundTrip ends.
	OnRequest func(*http.Request, Report)
	// TraceWait begins a span for a request that waits for another's response to begin: see
	// xfetchotel.TraceWait. It and end run on the request's goroutine. end is given an empty
	// context, since a load has only the other request's, which its server may have recycled.
	TraceWait func(request context.Context) (end func(load context.Context))

	// LoadTimeout limits a background refresh, and how long requests wait for
	// another's response. It does not limit a request of a client's own, whose
	// response is stored if it takes at most four times as long. The default is 30 s.
	LoadTimeout time.Duration
	// MaxConcurrentLoads limits the requests at the origin. One counts until its response
	// is stored, or if it is not, until its header arrives. Without it there is a limit
	// only while the origin is congested.
	MaxConcurrentLoads int
	// DisableAdaptiveLimit turns that limit off, and leaves only the ceilings.
	DisableAdaptiveLimit bool
	// Refresh is the rule for early refresh. The default is [xfetch.Adaptive].
	Refresh xfetch.Refresh
	// Beta is how eagerly to refresh: see [xfetch.Options]. The default is 1.
	Beta float64
	// Remote is a tier through which a fleet shares responses and purges.
	Remote xfetch.Remote
	// Clock is the real one by default.
	Clock clock.Clock
	// Logger is [slog.Default] by default.
	Logger *slog.Logger
}

// settled checks the options, and fills in the defaults.
func (o Options) settled() (Options, error) {
	if o.MaxBytes < 0 || o.MaxBodyBytes < 0 {
		return o, errors.New("httpcache: MaxBytes and MaxBodyBytes must not be negative")
	}
	if o.DefaultTTL < 0 || o.DefaultTTL > rfc.MaxDelta {
		return o, fmt.Errorf("httpcache: DefaultTTL is %v, and must be between zero and 68 years", o.DefaultTTL)
	}
	if o.LoadTimeout < 0 {
		return o, fmt.Errorf("httpcache: LoadTimeout is %v, and must not be negative", o.LoadTimeout)
	}
	o.LoadTimeout = min(cmp.Or(o.LoadTimeout, defaultLoadTimeout), rfc.MaxDelta)
	o.MaxBytes = cmp.Or(o.MaxBytes, defaultMaxBytes)
	o.MaxBodyBytes = cmp.Or(o.MaxBodyBytes, min(defaultMaxBodyBytes, o.MaxBytes/2))
	if o.MaxBodyBytes > o.MaxBytes {
		return o, fmt.Errorf("httpcache: MaxBodyBytes (%d) is more than MaxBytes (%d)", o.MaxBodyBytes, o.MaxBytes)
	}
	o.CredentialHeaders = slices.Clone(o.CredentialHeaders)
	for i, name := range o.CredentialHeaders {
		o.CredentialHeaders[i] = http.CanonicalHeaderKey(name)
		if !rfc.IsToken(name) {
			return o, fmt.Errorf("httpcache: %q in CredentialHeaders is not a header name", name)
		}
	}
	if o.Clock == nil {
		o.Clock = clock.Real{}
	}
	o.Logger = cmp.Or(o.Logger, slog.Default())
	return o, nil
}
