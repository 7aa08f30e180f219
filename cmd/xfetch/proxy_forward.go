package main

import (
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// net/http keeps two idle connections, and a busy proxy would run out of ports.
	idleOriginConnections = 512
	dialTimeout           = 10 * time.Second
	copyBufferBytes       = 32 << 10
)

func (c *proxyCmd) originTransport() *http.Transport {
	return &http.Transport{
		DialContext:           (&net.Dialer{Timeout: min(dialTimeout, c.OriginTimeout)}).DialContext,
		TLSHandshakeTimeout:   dialTimeout,
		ResponseHeaderTimeout: c.OriginTimeout,
		ExpectContinueTimeout: time.Second,
		IdleConnTimeout:       90 * time.Second,
		MaxIdleConnsPerHost:   idleOriginConnections,
		ForceAttemptHTTP2:     true,
		DisableCompression:    true, // bodies pass as the origin wrote them
	}
}

// forwarder sends requests to the origin.
func (c *proxyCmd) forwarder(transport http.RoundTripper, log *slog.Logger) http.Handler {
	complaints := rate.Sometimes{Interval: time.Second}
	template := httputil.ReverseProxy{
		Rewrite:    c.rewrite,
		Transport:  transport,
		BufferPool: &copyBuffers{},
		ErrorLog:   slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			status := http.StatusBadGateway
			if timeout := net.Error(nil); errors.As(err, &timeout) && timeout.Timeout() {
				status = http.StatusGatewayTimeout
			}
			if r.Context().Err() == nil {
				complaints.Do(func() { log.Warn("the origin did not answer", "error", err) })
			}
			http.Error(w, http.StatusText(status), status)
		},
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodConnect {
			http.Error(w, "This is a reverse proxy, and opens no tunnels.", http.StatusMethodNotAllowed)
			return
		}
		if r.URL.Opaque != "" || c.Origin.Path != "" && climbs(r.URL.Path) {
			http.Error(w, "The request's path must begin with a slash, and have no \"..\" segment.", http.StatusBadRequest)
			return
		}
		proxy := template
		proxy.ModifyResponse = func(*http.Response) error {
			// Or net/http would guess a type, and might turn a user's text into HTML.
			// Any earlier, and an interim response would clear it.
			w.Header()["Content-Type"] = nil
			return nil
		}
		proxy.ServeHTTP(w, r)
	})
}

// climbs reports whether an origin might resolve path to somewhere above its
// start. Some take a backslash for a slash, and some drop what follows a semicolon.
func climbs(path string) bool {
	for segment := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' || r == '\\' }) {
		if name, _, _ := strings.Cut(segment, ";"); name == ".." {
			return true
		}
	}
	return false
}

func (c *proxyCmd) rewrite(r *httputil.ProxyRequest) {
	r.Out.URL.RawQuery = r.In.URL.RawQuery // ReverseProxy drops what it cannot parse
	r.SetURL(&c.Origin.URL)
	if !c.RewriteHost {
		r.Out.Host = r.In.Host
	}
	// Any forwarding header that is still here comes from a trusted proxy.
	if chain := r.In.Header["X-Forwarded-For"]; len(chain) > 0 {
		r.Out.Header["X-Forwarded-For"] = chain
	}
	r.SetXForwarded()
	for _, name := range []string{"Forwarded", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values := r.In.Header[name]; len(values) > 0 {
			r.Out.Header[name] = values
		}
	}
}

// distrust discards the forwarding headers of untrusted clients, before the
// cache can take them into a key.
func (c *proxyCmd) distrust(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, values := range r.Header {
			if name == "Upgrade" && strings.Contains(strings.ToLower(strings.Join(values, ",")), "h2c") {
				// It would open a tunnel for requests that nothing here has seen. Java's
				// client offers it with every request, and does as well without.
				for _, offer := range []string{"Upgrade", "Http2-Settings", "Connection"} {
					delete(r.Header, offer)
				}
			}
			if isForwardingHeader(name) && !c.trusts(r.RemoteAddr) {
				delete(r.Header, name)
			}
		}
		next.ServeHTTP(w, r)
	})
}

func (c *proxyCmd) trusts(remoteAddr string) bool {
	peer, err := netip.ParseAddrPort(remoteAddr)
	return err == nil && slices.ContainsFunc(c.TrustedProxy, func(n trustedNetwork) bool {
		return n.prefix.Contains(peer.Addr().Unmap().WithZone(""))
	})
}

func isForwardingHeader(name string) bool {
	if strings.Contains(name, "_") {
		// CGI and its heirs cannot tell X_Forwarded_For from X-Forwarded-For.
		name = http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-"))
	}
	switch name {
	case "Forwarded", "X-Forwarded", "X-Real-Ip", "X-Client-Ip", "True-Client-Ip", "X-Original-Url", "X-Rewrite-Url", "X-Url-Scheme":
		return true
	}
	return strings.HasPrefix(name, "X-Forwarded-")
}

type copyBuffers struct{ pool sync.Pool }

func (b *copyBuffers) Get() []byte {
	if buffer, ok := b.pool.Get().(*[copyBufferBytes]byte); ok {
		return buffer[:]
	}
	return make([]byte, copyBufferBytes)
}

func (b *copyBuffers) Put(buffer []byte) { b.pool.Put((*[copyBufferBytes]byte)(buffer)) }
