// Package redistier lets the caches of a fleet share values, loads and
// invalidations through Redis or Valkey: a single server, Sentinel or Cluster.
//
// Set the tier as xfetch.Options.Remote, and use the cache as before. A hit in
// memory touches no network, and a fault of Redis never fails a read. What is
// promised across nodes, and what is not, is in docs/redis.md.
package redistier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/xfetch/xfetch/internal/codec"
	"github.com/xfetch/xfetch/internal/tier"
)

const (
	defaultTimeout       = 75 * time.Millisecond
	defaultLease         = 2 * time.Second
	defaultMaxValueBytes = 4 << 20
	minLease             = 10 * time.Millisecond
)

// Options configure a [Tier]. Only Namespace is required.
type Options struct {
	// Namespace names the cache across the fleet. Caches with the same namespace
	// share values and invalidations, so give each kind of data its own.
	Namespace string
	// Timeout limits one round trip, whatever the client's own timeouts are.
	// Zero means 75 ms.
	Timeout time.Duration
	// Lease is how long a lock outlives a node that dies while loading. It is
	// renewed while the load runs. Zero means 2 s.
	Lease time.Duration
	// MaxWait limits the wait for another node's load, after which a node loads
	// for itself. It is at most half of the cache's LoadTimeout, which is what
	// zero means.
	MaxWait time.Duration
	// MaxValueBytes is the largest encoded entry that is shared. Each node loads
	// larger ones for itself. Zero means 4 MiB.
	MaxValueBytes int
	// PipelineContext returns the values, such as a trace, that go-redis's hooks see for
	// one pipeline. It is given the context of each command's load or invalidation, which
	// holds what the cache's LoadContext kept, and none for the tier's own upkeep. It must
	// be quick. Nil means the first of them. Package xfetchotel has one for OpenTelemetry.
	PipelineContext func(causes []context.Context) context.Context
}

// Tier is a namespace in Redis. It holds no resources: the caches on one client
// share one subscriber connection, which ends when the last of them is closed.
type Tier struct {
	client     redis.UniversalClient
	subscriber redis.UniversalClient // the same, in a form that can be compared
	opts       Options
	keys       *keyspace
}

// New returns a tier, or an error that names each bad option. It does not touch
// the network. The client stays the caller's, to close after the caches.
func New(client redis.UniversalClient, opts Options) (*Tier, error) {
	var errs []error
	require := func(ok bool, format string, args ...any) {
		if !ok {
			errs = append(errs, fmt.Errorf("redistier: "+format, args...))
		}
	}
	_, ring := client.(*redis.Ring)
	require(client != nil && client != (*redis.Client)(nil) && client != (*redis.ClusterClient)(nil), "the client is nil")
	require(!ring, "a Ring is not supported, because its servers do not pass on each other's messages")
	require(opts.Namespace != "", "Options.Namespace is required")
	require(!strings.ContainsAny(opts.Namespace, "{}"), "Options.Namespace must not hold { or }, which Cluster reads as a hash tag")
	require(opts.Timeout >= 0, "Options.Timeout must not be negative, but is %v", opts.Timeout)
	require(opts.Lease == 0 || opts.Lease >= minLease, "Options.Lease must be at least %v, but is %v", minLease, opts.Lease)
	require(opts.MaxWait >= 0, "Options.MaxWait must not be negative, but is %v", opts.MaxWait)
	require(opts.MaxValueBytes >= 0, "Options.MaxValueBytes must not be negative, but is %d", opts.MaxValueBytes)
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	opts.Namespace = strings.Clone(opts.Namespace)
	opts.Timeout = min(cmp.Or(opts.Timeout, defaultTimeout), maxLife)
	opts.Lease = min(cmp.Or(opts.Lease, defaultLease), maxLife)
	opts.MaxWait = cmp.Or(opts.MaxWait, maxLife)
	opts.MaxValueBytes = cmp.Or(opts.MaxValueBytes, defaultMaxValueBytes)
	if opts.PipelineContext == nil {
		opts.PipelineContext = firstCause
	}
	subscriber := client
	if !reflect.ValueOf(client).Comparable() {
		subscriber = &struct{ redis.UniversalClient }{client}
	}
	return &Tier{client: client, subscriber: subscriber, opts: opts, keys: newKeyspace(opts.Namespace)}, nil
}

func firstCause(causes []context.Context) context.Context {
	if len(causes) == 0 {
		return context.Background()
	}
	return causes[0]
}

// KeyName returns the name in Redis of a cache's key. The codec is the cache's
// KeyCodec, or nil.
func KeyName[K comparable](t *Tier, key K, keyCodec codec.Codec[K]) (string, error) {
	format, err := codec.KeyFormat(keyCodec)
	if err != nil {
		return "", fmt.Errorf("redistier: %w", err)
	}
	name, err := tier.NameOf(format, key)
	if err != nil {
		return "", fmt.Errorf("redistier: %w", err)
	}
	return t.keys.item(name), nil
}
