package httpcache

import (
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/xfetch/xfetch/httpcache/internal/graphql"
	"github.com/xfetch/xfetch/internal/engine"
	"github.com/xfetch/xfetch/xfetch"
)

// loadGrace is how many times LoadTimeout a client's own request may take and still
// be stored. Without a limit, one stuck request would keep its URL out of the cache.
const loadGrace = 4

// Cache is the store and the rules behind a [Handler] or a [Transport], which
// both embed one. Its methods are safe for concurrent use.
type Cache struct {
	options Options
	rules   atomic.Pointer[RuleSet]
	noRule  rule
	engine  *xfetch.Cache[string, *response]
	loads   *engine.Engine[string, *response]
	lookups sync.Pool

	memory       budget
	marks        marks
	counts       counts
	shares       shares
	documents    graphql.Documents
	contentBytes atomic.Int64 // see contentBudget
	// unprefixed is set when an entry arrives that has no prefix tags: see Purge.
	unprefixed atomic.Bool
}

// New returns a cache for a server whose next handler comes with each request: see
// [Cache.Serve]. Most programs want [NewHandler] or [NewTransport].
func New(options Options) (*Cache, error) {
	options, err := options.settled()
	if err != nil {
		return nil, err
	}
	c := &Cache{options: options}
	if err := c.SetRules(options.Rules); err != nil {
		return nil, err
	}
	c.engine, err = xfetch.New(xfetch.Options[string, *response]{
		TTL:                  time.Hour, // never used: each response has its own
		MaxBytes:             options.MaxBytes,
		Size:                 func(key string, s *response) int64 { return int64(len(key)) + s.size() },
		Refresh:              options.Refresh,
		Beta:                 options.Beta,
		LoadTimeout:          loadGrace * options.LoadTimeout,
		MaxConcurrentLoads:   options.MaxConcurrentLoads,
		DisableAdaptiveLimit: options.DisableAdaptiveLimit,
		Remote:               options.Remote,
		Codec:                codec{cache: c},
		Clock:                options.Clock,
		Logger:               options.Logger,
	})
	if err != nil {
		return nil, fmt.Errorf("httpcache: %w", err)
	}
	c.loads = engine.Of[string, *response](c.engine)
	c.lookups.New = func() any { return &pooledLookup{stripe: c.counts.nextStripe()} }
	c.memory.setLimits(options.MaxBytes, options.MaxBodyBytes)
	c.marks = newMarks(c.now())
	return c, nil
}

// SetRules replaces the rules, for requests from now on. If one is invalid, the old
// ones stay. A response is served only under the settings that it was stored under,
// so the routes whose settings changed start empty, and the others keep their entries.
func (c *Cache) SetRules(rules []Rule) error {
	set, err := NewRuleSet(rules)
	if err == nil {
		c.rules.Store(set)
	}
	return err
}

// Save writes the stored responses to w, for [Cache.Restore].
func (c *Cache) Save(w io.Writer) error { return c.engine.Save(w) }

// Restore reads what [Cache.Save] wrote. The time since counts towards each
// response's age.
func (c *Cache) Restore(r io.Reader) error { return c.engine.Restore(r) }

// Close cancels the refreshes and frees the memory. Requests in progress go on,
// and later ones are passed to the origin.
func (c *Cache) Close() error { return c.engine.Close() }

func (c *Cache) now() time.Time { return c.options.Clock.Now() }
