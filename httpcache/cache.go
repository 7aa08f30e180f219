package httpcache

import (
	"fmt"
	"hash/maphash"
	"io"
	"net/http"
	"time"

	"github.com/xfetch/xfetch/xfetch"
)

// Cache is the store and the rules behind a [Handler] or a [Transport], which
// both embed one. Its methods are safe for concurrent use.
type Cache struct {
	options     Options
	credentials []string
	notable     sieve
	engine      *xfetch.Cache[string, *response]
	refresher   http.RoundTripper // the origin, for a load that has no client
	buffers     budget
	passes      passes
}

func newCache(options Options, refresher http.RoundTripper) (*Cache, error) {
	options, err := options.settled()
	if err != nil {
		return nil, err
	}
	engine, err := xfetch.New(xfetch.Options[string, *response]{
		TTL:         time.Hour, // never used: each response has its own
		MaxBytes:    options.MaxBytes,
		Size:        func(key string, s *response) int64 { return int64(len(key)) + s.size() },
		Beta:        options.Beta,
		LoadTimeout: options.LoadTimeout,
		Remote:      options.Remote,
		Codec:       codec{},
		Clock:       options.Clock,
		Logger:      options.Logger,
	})
	if err != nil {
		return nil, fmt.Errorf("httpcache: %w", err)
	}
	c := &Cache{
		options:     options,
		credentials: append([]string{"Authorization", "Proxy-Authorization", "Cookie", "X-Api-Key"}, options.CredentialHeaders...),
		engine:      engine,
		refresher:   refresher,
	}
	c.buffers.limit = max(options.MaxBytes, minBufferBudget)
	c.passes.seed, c.passes.start = maphash.MakeSeed(), c.now()
	c.notable.add(c.credentials, conditionFields, routingFields, otherNotableFields)
	return c, nil
}

// Stats returns the counters of the underlying cache. They count lookups: a
// response with Vary takes two, and a request that is passed through takes none.
func (c *Cache) Stats() xfetch.Stats { return c.engine.Stats() }

// Save writes the stored responses to w, for [Cache.Restore].
func (c *Cache) Save(w io.Writer) error { return c.engine.Save(w) }

// Restore reads what [Cache.Save] wrote. The time since counts towards each
// response's age.
func (c *Cache) Restore(r io.Reader) error { return c.engine.Restore(r) }

// Close cancels the refreshes and frees the memory. Requests in progress go on,
// and later ones are passed to the origin.
func (c *Cache) Close() error { return c.engine.Close() }

func (c *Cache) now() time.Time { return c.options.Clock.Now() }
