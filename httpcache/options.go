package httpcache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/xfetch"
)

const (
	defaultMaxBytes     = 256 << 20
	defaultMaxBodyBytes = 8 << 20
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

	// CredentialHeaders names request fields that identify a user, in addition
	// to Authorization, Proxy-Authorization, Cookie and X-API-Key.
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

	// LoadTimeout limits a background refresh, and how long requests wait for
	// another's response. It does not limit a request of a client's own. The
	// default is 30 s.
	LoadTimeout time.Duration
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
	if o.DefaultTTL < 0 || o.DefaultTTL > maxDelta {
		return o, fmt.Errorf("httpcache: DefaultTTL is %v, and must be between zero and 68 years", o.DefaultTTL)
	}
	o.MaxBytes = cmp.Or(o.MaxBytes, defaultMaxBytes)
	o.MaxBodyBytes = cmp.Or(o.MaxBodyBytes, min(defaultMaxBodyBytes, o.MaxBytes/2))
	if o.MaxBodyBytes > o.MaxBytes {
		return o, fmt.Errorf("httpcache: MaxBodyBytes (%d) is more than MaxBytes (%d)", o.MaxBodyBytes, o.MaxBytes)
	}
	for _, name := range o.CredentialHeaders {
		if !isToken(name) {
			return o, fmt.Errorf("httpcache: %q in CredentialHeaders is not a header name", name)
		}
	}
	if o.Clock == nil {
		o.Clock = clock.Real{}
	}
	o.Logger = cmp.Or(o.Logger, slog.Default())
	return o, nil
}
