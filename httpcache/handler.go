package httpcache

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/felixge/httpsnoop"
)

// Handler is a cache in front of a router.
type Handler struct {
	*Cache
	router http.Handler
}

// NewHandler returns a cache in front of router.
//
// Wrap a whole router, inside any authentication that must run on every
// request. A refresh calls router after the request that set it off has ended,
// and chi, gin and echo have by then given that request's state to another: a
// cache installed with Use would store one URL's page under another's key.
func NewHandler(router http.Handler, options Options) (*Handler, error) {
	if router == nil {
		return nil, errors.New("httpcache: the router is nil")
	}
	h := &Handler{router: router}
	var err error
	if h.Cache, err = newCache(options, refresher{h}); err != nil {
		return nil, err
	}
	return h, nil
}

// ServeHTTP answers r from the cache or the router.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !isRead(r) {
		h.pass(w, r, statusMethod)
		return
	}
	var q lookup
	var v *visit
	q.resolve(h.Cache, r, func() (http.RoundTripper, context.Context) {
		if v == nil {
			v = &visit{handler: h, client: w}
		}
		return v, context.WithoutCancel(r.Context())
	})
	a := &q.answer
	if v != nil {
		// The router has r's context values, which may be recycled on return.
		defer v.running.Wait()
		if a.stream != nil {
			v.stream(a)
			return
		}
		if hijacked := v.dismiss(); hijacked {
			return
		}
	}
	switch {
	case a.response != nil:
		a.write(w, r, &q.traits)
		if v != nil && a.own == nil {
			_ = http.NewResponseController(w).Flush() // it stands in for a router that may hang
		}
	case a.err != nil:
		a.writeError(w, r)
	default:
		if v != nil {
			v.running.Wait()
		}
		h.pass(w, r, a.status)
	}
}

func (a *answer) write(w http.ResponseWriter, r *http.Request, t *traits) {
	h := w.Header()
	status, body := a.render(h, nil, r, t)
	if len(body) != len(a.response.body) && status != http.StatusNotModified {
		if _, typed := h["Content-Type"]; !typed && h.Get("Content-Encoding") == "" {
			// net/http would guess from the part, or not at all.
			h.Set("Content-Type", http.DetectContentType(a.response.body))
		}
	}
	w.WriteHeader(status)
	if len(body) > 0 {
		_, _ = w.Write(body) // fails only if the client has gone
	}
}

// writeError answers a request that got no response. The answer is complete
// when it returns, since ServeHTTP may yet have to wait for the router.
func (a *answer) writeError(w http.ResponseWriter, r *http.Request) {
	if crash, ok := errors.AsType[*routerPanic](a.err); ok && !crash.aborted() {
		panic(crash.value) // for the server, or recovery middleware, as without a cache
	}
	status := http.StatusBadGateway
	if r.Context().Err() != nil {
		status = http.StatusGatewayTimeout
		if r.ProtoMajor == 1 {
			w.Header().Set("Connection", "close")
		}
	}
	w.Header().Set("Content-Length", "0")
	w.Header().Add("Cache-Status", a.status)
	w.WriteHeader(status)
	_ = http.NewResponseController(w).Flush()
}

// pass gives the router the request as it is, with a writer that has all of
// w's abilities.
func (h *Handler) pass(w http.ResponseWriter, r *http.Request, cacheStatus string) {
	p := &passage{handler: h, ctx: r.Context(), header: w.Header(), write: writeOf(r), cacheStatus: cacheStatus}
	// A transaction may commit after the header is written, and a read between
	// the two would store what is about to be replaced.
	defer func() { h.invalidate(p.ctx, p.outdated) }()
	h.router.ServeHTTP(httpsnoop.Wrap(w, p.hooks()), r)
	if !p.began {
		w.Header().Add("Cache-Status", cacheStatus)
		p.outdated = p.write.outdated(http.StatusOK, w.Header())
	}
}

// passage watches for the moment when a passed request's header is final.
type passage struct {
	handler     *Handler
	ctx         context.Context
	header      http.Header
	write       *write
	cacheStatus string

	began    bool
	outdated []string
}

func (p *passage) begin(status int) {
	if p.began || isInterim(status) {
		return
	}
	p.began = true
	p.header.Add("Cache-Status", p.cacheStatus)
	p.outdated = p.write.outdated(status, p.header)
	p.handler.invalidate(p.ctx, p.outdated) // before the client can learn of the write
}

func (p *passage) hooks() httpsnoop.Hooks {
	return httpsnoop.Hooks{
		WriteHeader: func(next httpsnoop.WriteHeaderFunc) httpsnoop.WriteHeaderFunc {
			return func(status int) { p.begin(status); next(status) }
		},
		Write: func(next httpsnoop.WriteFunc) httpsnoop.WriteFunc {
			return func(b []byte) (int, error) { p.begin(http.StatusOK); return next(b) }
		},
		ReadFrom: func(next httpsnoop.ReadFromFunc) httpsnoop.ReadFromFunc {
			return func(src io.Reader) (int64, error) { p.begin(http.StatusOK); return next(src) }
		},
		Flush: func(next httpsnoop.FlushFunc) httpsnoop.FlushFunc {
			return func() { p.begin(http.StatusOK); next() }
		},
	}
}

func isInterim(status int) bool {
	return status >= http.StatusContinue && status < http.StatusOK && status != http.StatusSwitchingProtocols
}
