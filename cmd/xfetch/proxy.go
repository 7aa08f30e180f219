package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/xfetch/xfetch/httpcache"
	"github.com/xfetch/xfetch/internal/proxy"
)

type proxyCmd struct {
	Origin       originURL        `required:"" env:"XFETCH_ORIGIN" placeholder:"URL" help:"The server to cache, such as http://127.0.0.1:3000."`
	Listen       string           `default:"127.0.0.1:8080" env:"XFETCH_LISTEN" placeholder:"ADDR" help:"Where to serve clients (default: ${default}). A bare port is on loopback."`
	Admin        string           `env:"XFETCH_ADMIN" placeholder:"ADDR" help:"Where to serve /metrics, /healthz, /purge, /routes, /stored and /record. Off by default."`
	AdminToken   *string          `env:"XFETCH_ADMIN_TOKEN" placeholder:"TOKEN" help:"The bearer token that all of those but /healthz require. Prefer the variable, which ps does not show."`
	AccessLog    string           `env:"XFETCH_ACCESS_LOG" placeholder:"FILE" help:"Log each request here as JSON; - is standard output. SIGHUP reopens it."`
	RewriteHost  bool             `env:"XFETCH_REWRITE_HOST" help:"Send the origin its own name in Host, not the client's."`
	TrustedProxy []trustedNetwork `env:"XFETCH_TRUSTED_PROXY" placeholder:"CIDR" help:"Addresses whose forwarding headers are kept. All others' are discarded."`

	Config               string        `group:"Caching" env:"XFETCH_CONFIG" placeholder:"FILE" help:"Rules for hosts and paths. SIGHUP reloads them."`
	MaxBytes             byteSize      `group:"Caching" default:"256MiB" env:"XFETCH_MAX_BYTES" placeholder:"SIZE" help:"Memory for stored responses (default: ${default})."`
	MaxBodyBytes         byteSize      `group:"Caching" env:"XFETCH_MAX_BODY_BYTES" placeholder:"SIZE" help:"The largest body to store (default: 8MiB)."`
	DefaultTTL           time.Duration `group:"Caching" name:"default-ttl" env:"XFETCH_DEFAULT_TTL" placeholder:"DURATION" help:"Lifetime of responses that state none. By default they are not stored."`
	Heuristic            bool          `group:"Caching" env:"XFETCH_HEURISTIC" help:"Give such responses a tenth of the time since Last-Modified."`
	CredentialHeader     []string      `group:"Caching" env:"XFETCH_CREDENTIAL_HEADER" placeholder:"NAME" help:"More request headers that identify a user."`
	ClientRevalidation   bool          `group:"Caching" env:"XFETCH_CLIENT_REVALIDATION" help:"Let a request's no-cache or max-age send it to the origin."`
	Refresh              refreshMode   `group:"Caching" env:"XFETCH_REFRESH" placeholder:"MODE" help:"How to refresh before expiry: adaptive (default), classic or never."`
	Beta                 float64       `group:"Caching" default:"1" env:"XFETCH_BETA" help:"How eagerly to refresh."`
	MaxConcurrentLoads   int           `group:"Caching" env:"XFETCH_MAX_CONCURRENT_LOADS" placeholder:"N" help:"The most requests to the origin at once. By default there is a limit only while it is congested."`
	DisableAdaptiveLimit bool          `group:"Caching" env:"XFETCH_DISABLE_ADAPTIVE_LIMIT" help:"Set no limit on a congested origin. --max-concurrent-loads still holds."`
	Snapshot             string        `group:"Caching" env:"XFETCH_SNAPSHOT" placeholder:"FILE" help:"Save the cache here on shutdown, and restore it on start."`
	Redis                string        `group:"Caching" env:"XFETCH_REDIS" placeholder:"URL" help:"Share responses and purges through this Redis server, Sentinel or Cluster, such as redis://127.0.0.1:6379."`
	Namespace            string        `group:"Caching" env:"XFETCH_NAMESPACE" placeholder:"NAME" help:"Only proxies with the same name share responses, in Redis or a snapshot (default: made from --origin; required with --redis if that is on this machine)."`

	LoadTimeout     time.Duration `group:"Timeouts" default:"30s" env:"XFETCH_LOAD_TIMEOUT" help:"For a refresh, and for waiting on another client's request."`
	OriginTimeout   time.Duration `group:"Timeouts" default:"60s" env:"XFETCH_ORIGIN_TIMEOUT" help:"For the origin to begin its response."`
	HeaderTimeout   time.Duration `group:"Timeouts" default:"10s" env:"XFETCH_HEADER_TIMEOUT" help:"For a client to send its header."`
	ReadTimeout     time.Duration `group:"Timeouts" default:"5m" env:"XFETCH_READ_TIMEOUT" help:"For a client to send its whole request."`
	SendTimeout     time.Duration `group:"Timeouts" default:"60s" env:"XFETCH_SEND_TIMEOUT" help:"For a client to take any more of a response."`
	IdleTimeout     time.Duration `group:"Timeouts" default:"2m" env:"XFETCH_IDLE_TIMEOUT" help:"For a connection's next request."`
	ShutdownTimeout time.Duration `group:"Timeouts" default:"20s" env:"XFETCH_SHUTDOWN_TIMEOUT" help:"For requests in progress to finish on shutdown."`
}

// Validate is called by kong.
func (c *proxyCmd) Validate() error {
	for _, timeout := range []struct {
		name  string
		value time.Duration
	}{
		{"load", c.LoadTimeout}, {"origin", c.OriginTimeout}, {"header", c.HeaderTimeout}, {"read", c.ReadTimeout},
		{"send", c.SendTimeout}, {"idle", c.IdleTimeout}, {"shutdown", c.ShutdownTimeout},
	} {
		if timeout.value <= 0 {
			return fmt.Errorf("--%s-timeout must be more than zero", timeout.name)
		}
	}
	switch {
	case c.Listen == "": // which net.Listen would take for every interface
		return errors.New("--listen must not be empty")
	case c.AdminToken != nil && strings.TrimSpace(*c.AdminToken) == "": // such as a secret that is missing
		return errors.New("--admin-token must not be empty")
	case c.AdminToken != nil && c.Admin == "":
		return errors.New("--admin-token needs --admin")
	case c.MaxConcurrentLoads < 0:
		return errors.New("--max-concurrent-loads must not be negative")
	case c.DefaultTTL < 0:
		return errors.New("--default-ttl must not be negative")
	case !(c.Beta > 0):
		return errors.New("--beta must be more than zero")
	case c.MaxBodyBytes > c.MaxBytes:
		return errors.New("--max-body-bytes must not be more than --max-bytes")
	}
	return nil
}

// Run serves until ctx ends.
func (c *proxyCmd) Run(ctx context.Context, std streams) error {
	defer proxy.TuneCollector(int64(c.MaxBytes))()
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	redis.SetLogger(silentRedis{}) // go-redis prints every failed dial; the tier reports an outage once in a while

	p, err := proxy.Open(ctx, c.config(), slog.New(slog.NewTextHandler(std.err, nil)))
	if err != nil {
		return err
	}
	return p.Serve(ctx, hangups)
}

func (c *proxyCmd) config() proxy.Config {
	config := proxy.Config{
		Origin: c.Origin.URL, Listen: listenAddress(c.Listen), Admin: listenAddress(c.Admin), RewriteHost: c.RewriteHost,
		Snapshot: c.Snapshot, Redis: c.Redis, Namespace: c.Namespace, RulesFile: c.Config, AccessLog: c.AccessLog,
		Cache: httpcache.Options{
			MaxBytes: int64(c.MaxBytes), MaxBodyBytes: int64(c.MaxBodyBytes),
			DefaultTTL: c.DefaultTTL, Heuristic: c.Heuristic,
			CredentialHeaders: c.CredentialHeader, ClientRevalidation: c.ClientRevalidation,
			LoadTimeout: c.LoadTimeout, Refresh: c.Refresh.Refresh, Beta: c.Beta,
			MaxConcurrentLoads: c.MaxConcurrentLoads, DisableAdaptiveLimit: c.DisableAdaptiveLimit,
		},
		Timeouts: proxy.Timeouts{
			Origin: c.OriginTimeout, Header: c.HeaderTimeout, Read: c.ReadTimeout,
			Send: c.SendTimeout, Idle: c.IdleTimeout, Shutdown: c.ShutdownTimeout,
		},
	}
	if c.AdminToken != nil {
		config.AdminToken = strings.TrimSpace(*c.AdminToken)
	}
	for _, network := range c.TrustedProxy {
		config.TrustedProxies = append(config.TrustedProxies, network.prefix)
	}
	return config
}

type silentRedis struct{}

func (silentRedis) Printf(context.Context, string, ...any) {}
