package proxy

import (
	"cmp"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync"
	"time"

	"github.com/xfetch/xfetch/httpcache"
	"github.com/xfetch/xfetch/internal/throttle"
)

const (
	// net/http keeps two idle connections, and a busy proxy would run out of ports.
	idleOriginConnections = 512
	dialTimeout           = 10 * time.Second
	copyBufferBytes       = 32 << 10
)

func (c *Config) originTransport() *http.Transport {
	patience := min(dialTimeout, c.Timeouts.Origin)
	return &http.Transport{
		// Every request shares one HTTP/2 connection, which a timeout does not
		// close. Without pings, one that goes silent would be used for ever.
		HTTP2: &http.HTTP2Config{SendPingTimeout: patience, PingTimeout: patience, WriteByteTimeout: c.Timeouts.Origin},

		DialContext:           (&net.Dialer{Timeout: patience}).DialContext,
		TLSHandshakeTimeout:   dialTimeout,
		ResponseHeaderTimeout: c.Timeouts.Origin,
		ExpectContinueTimeout: time.Second,
		IdleConnTimeout:       90 * time.Second,
		MaxIdleConnsPerHost:   idleOriginConnections,
		ForceAttemptHTTP2:     true,
		DisableCompression:    true, // bodies pass as the origin wrote them
	}
}

// forwarder sends requests to the origin. It returns an error, and writes
// nothing, if the origin does not answer.
func (c *Config) forwarder(transport http.RoundTripper, log *slog.Logger) httpcache.Next {
	warnings := throttle.New(log, time.Now)
	template := httputil.ReverseProxy{
		Rewrite:    c.rewrite,
		Transport:  transport,
		BufferPool: &copyBuffers{},
		ErrorLog:   slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	return func(w http.ResponseWriter, r *http.Request) (failure error) {
		proxy := template
		proxy.ErrorHandler = func(_ http.ResponseWriter, _ *http.Request, err error) { failure = err }
		proxy.ModifyResponse = func(resp *http.Response) error {
			c.relocate(resp)
			// Or net/http would guess a type, and might turn a user's text into HTML.
			// Any earlier, and an interim response would clear it.
			w.Header()["Content-Type"] = nil
			return nil
		}
		proxy.ServeHTTP(w, r)
		if failure != nil && r.Context().Err() == nil {
			warnings.Warn("the origin did not answer", slog.Any("error", failure))
		}
		return failure
	}
}

// writeFailure answers a request that the origin did not.
func writeFailure(w http.ResponseWriter, err error) {
	status := http.StatusBadGateway
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		status = http.StatusGatewayTimeout
	}
	http.Error(w, http.StatusText(status), status)
}

func (c *Config) rewrite(r *httputil.ProxyRequest) {
	r.Out.URL.RawQuery = r.In.URL.RawQuery // ReverseProxy drops what it cannot parse
	r.SetURL(&c.Origin)
	if !c.RewriteHost {
		r.Out.Host = r.In.Host
	}
	if raw := r.In.URL.RawPath; raw != "" && raw != r.In.URL.EscapedPath() {
		// The path has a byte such as |, so net/url would decode all of it and encode
		// it afresh, turning %2F into a slash. It sends Opaque as it is.
		r.Out.URL.Opaque = c.Origin.EscapedPath() + raw
		if strings.HasPrefix(r.Out.URL.Opaque, "//") { // which it takes for the start of a host
			r.Out.URL.Opaque = "//" + cmp.Or(r.Out.Host, c.Origin.Host) + r.Out.URL.Opaque
		}
	}
	via := "1.1 xfetch"
	if !r.In.ProtoAtLeast(1, 1) {
		via = "1.0 xfetch"
	}
	r.Out.Header.Set("Via", strings.Join(append(r.Out.Header["Via"], via), ", "))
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

type copyBuffers struct{ pool sync.Pool }

func (b *copyBuffers) Get() []byte {
	if buffer, ok := b.pool.Get().(*[copyBufferBytes]byte); ok {
		return buffer[:]
	}
	return make([]byte, copyBufferBytes)
}

func (b *copyBuffers) Put(buffer []byte) { b.pool.Put((*[copyBufferBytes]byte)(buffer)) }
