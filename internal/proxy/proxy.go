// Package proxy is the server behind "xfetch proxy": the HTTP cache in front of
// one origin, with an admin listener and a snapshot.
package proxy

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/xfetch/xfetch/httpcache"
	"github.com/xfetch/xfetch/internal/gateway"
	"github.com/xfetch/xfetch/internal/throttle"
)

// Config holds the command's flags, which docs/proxy.md describes. Errors name them.
type Config struct {
	Origin         url.URL // its path does not end in a slash
	Listen, Admin  string
	AdminToken     string
	RewriteHost    bool
	TrustedProxies []netip.Prefix

	Cache                      httpcache.Options
	Snapshot, Redis, Namespace string
	RulesFile, AccessLog       string
	Timeouts                   Timeouts
}

// Timeouts must all be more than zero.
type Timeouts struct{ Origin, Header, Read, Send, Idle, Shutdown time.Duration }

// Proxy is a cache with its listeners.
type Proxy struct {
	config    Config
	log       *slog.Logger
	cache     *httpcache.Cache
	origin    httpcache.Route
	ruleCount int        // of the rules in force
	accessLog *accessLog // nil if there is none
	routes    gateway.Routes
	endpoints []endpoint
	closers   []func() // in the order of opening
}

type endpoint struct {
	flag     string
	server   *http.Server
	listener net.Listener
}

// Open binds the listeners and restores the snapshot. The caller must then call Serve.
func Open(ctx context.Context, config Config, log *slog.Logger) (*Proxy, error) {
	if config.Namespace == "" {
		// Keys hold the Host that clients sent, so only this keeps origins apart.
		sum := sha256.Sum256([]byte(config.Origin.String()))
		config.Namespace = fmt.Sprintf("proxy-%x", sum[:8])
		if config.Redis != "" && isThisMachine(config.Origin.Hostname()) {
			return nil, fmt.Errorf("--redis needs --namespace when --origin is on this machine, since another application may have the same address "+
				"on its own; to go on sharing with an earlier release, give --namespace %s", config.Namespace)
		}
	}
	p := &Proxy{config: config, log: log}
	if err := p.open(ctx); err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

func isThisMachine(host string) bool {
	if address, err := netip.ParseAddr(host); err == nil {
		return address.Unmap().IsLoopback() || address.IsUnspecified()
	}
	return strings.HasSuffix("."+strings.TrimSuffix(strings.ToLower(host), "."), ".localhost")
}

func (p *Proxy) open(ctx context.Context) (err error) {
	options := p.config.Cache
	options.Logger = p.log
	if p.config.RulesFile != "" {
		if options.Rules, err = readRules(p.config.RulesFile); err != nil {
			return fmt.Errorf("--config: %w", err)
		}
		p.ruleCount = len(options.Rules)
	}
	var public http.Handler = p
	if p.config.AccessLog != "" {
		p.accessLog = &accessLog{path: p.config.AccessLog, out: os.Stdout, warnings: throttle.New(p.log, time.Now)}
		if err := p.accessLog.reopen(); err != nil {
			return fmt.Errorf("--access-log: %w", err)
		}
		p.closers = append(p.closers, p.accessLog.close)
		public = p.accessLog.around(p)
	}
	options.OnRequest = p.noteRequest
	cache, closeCache, err := gateway.OpenCache(ctx, options, p.config.Redis, p.config.Namespace)
	if err != nil {
		return err
	}
	transport := p.config.originTransport()
	p.cache, p.origin = cache, httpcache.Route{Next: p.config.forwarder(transport, p.log), Origin: p.config.Origin.Host}
	p.closers = append(p.closers, transport.CloseIdleConnections, func() {
		if err := closeCache(); err != nil {
			p.log.Warn("some purges never reached Redis", "error", err)
		}
	})

	if err := p.listen("listen", p.config.Listen, public); err != nil {
		return err
	}
	if p.config.Admin != "" {
		serving, stop := context.WithCancel(context.WithoutCancel(ctx))
		p.closers = append(p.closers, stop)
		if err := p.listen("admin", p.config.Admin, adminHandler(serving, p.cache, &p.routes, p.config.AdminToken)); err != nil {
			return err
		}
		p.endpoints[len(p.endpoints)-1].server.RegisterOnShutdown(stop)
	}
	// Last, because it removes the file, which only Serve writes again.
	if p.config.Snapshot != "" {
		if err := p.snapshot().restore(p.cache, p.log); err != nil {
			return fmt.Errorf("--snapshot: %w", err)
		}
	}
	return nil
}

func (p *Proxy) noteRequest(r *http.Request, report httpcache.Report) {
	if p.accessLog != nil {
		noteReport(r, report)
	}
	if p.config.Admin != "" {
		p.routes.Note(r.Host, r.URL.Path, report)
	}
}

func (p *Proxy) snapshot() snapshotFile { return snapshotFile{p.config.Snapshot, p.config.Namespace} }

func (p *Proxy) listen(flag, address string, handler http.Handler) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("--%s: %w", flag, err)
	}
	p.closers = append(p.closers, func() { _ = listener.Close() })
	timeouts := p.config.Timeouts
	p.endpoints = append(p.endpoints, endpoint{flag, &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: timeouts.Header, ReadTimeout: timeouts.Read, IdleTimeout: timeouts.Idle,
		ErrorLog: slog.NewLogLogger(p.log.Handler(), slog.LevelWarn),
	}, stallListener{listener, timeouts.Send}})
	return nil
}

func (p *Proxy) close() {
	for _, closer := range slices.Backward(p.closers) {
		closer()
	}
}

// ServeHTTP answers a client.
func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !r.ProtoAtLeast(1, 1) {
		w = finalOnly{w}
	}
	if !p.config.admit(w, r) {
		return
	}
	if err := p.cache.Serve(w, r, p.origin); err != nil {
		writeFailure(w, err)
	}
}

// Serve serves until ctx ends or a listener fails, and reloads on each signal
// from hangups. It then lets the requests in progress finish, saves the
// snapshot, lets the refreshes in progress reach Redis, and releases everything.
func (p *Proxy) Serve(ctx context.Context, hangups <-chan os.Signal) (err error) {
	defer p.close()
	failed := make(chan error, len(p.endpoints))
	addresses := []any{"origin", p.config.Origin.String()}
	for _, e := range p.endpoints {
		go func() { failed <- e.server.Serve(e.listener) }()
		addresses = append(addresses, e.flag, e.listener.Addr().String())
	}
	p.log.Info("serving", addresses...)
	for err == nil && ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case err = <-failed:
		case <-hangups:
			p.reload()
		}
	}

	p.log.Info("shutting down")
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), p.config.Timeouts.Shutdown)
	defer cancel()
	for _, e := range p.endpoints {
		if e.server.Shutdown(grace) != nil {
			p.log.Warn("closing connections whose requests outlasted --shutdown-timeout")
			_ = e.server.Close()
		}
	}
	if p.config.Snapshot != "" { // now, because Shutdown empties the cache
		if saveErr := p.snapshot().save(p.cache); saveErr != nil {
			err = errors.Join(err, fmt.Errorf("--snapshot: %w", saveErr))
		}
	}
	if unfinished := p.cache.Shutdown(grace); unfinished != nil {
		p.log.Warn("some refreshes or purges were left unfinished", "error", unfinished)
	}
	return err
}

// reload reopens the access log, and reads the rules again. The cache stays.
func (p *Proxy) reload() {
	if p.accessLog != nil {
		if err := p.accessLog.reopen(); err != nil {
			p.log.Error("cannot reopen the access log, and keeping the old file", "error", err)
		}
	}
	if p.config.RulesFile != "" {
		if err := p.reloadRules(); err != nil {
			p.log.Error("the config file is refused, and the old rules stay", "error", err)
			return
		}
	}
	p.log.Info("reloaded", "rules", p.ruleCount)
}

func (p *Proxy) reloadRules() error {
	rules, err := readRules(p.config.RulesFile)
	if err != nil {
		return err
	}
	// A file that is being written, a template that failed, and a pipe that has been
	// read before all look like this. Taking it would drop every bypass.
	if len(rules) == 0 && p.ruleCount > 0 {
		return fmt.Errorf(`%s has no rules; to drop them all, leave one with no settings: "rule {" and "}"`, p.config.RulesFile)
	}
	if err := p.cache.SetRules(rules); err != nil {
		return err
	}
	p.ruleCount = len(rules)
	return nil
}
