package xfetchcaddy

import (
	"errors"
	"net/http"
	"strings"
	"sync"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/xfetch/xfetch/httpcache"
)

// statusClientClosed is what reverse_proxy reports when its request is cancelled.
const statusClientClosed = 499

// call is one client's request at an [upstream].
type call struct {
	plan   *plan
	client *http.Request
	given  *http.Request // to the cache: see forCache
	next   caddyhttp.Handler
	state  requestState
	writer clientWriter

	asked  bool            // serve has been called
	copied *caddy.Replacer // the placeholders of the last copy that served the client

	// These are serve and forRefresh, bound once: each binding is an allocation.
	serveFunc   httpcache.Next
	refreshFunc func(*http.Request) httpcache.Next
}

var calls = sync.Pool{New: func() any {
	c := new(call)
	c.serveFunc, c.refreshFunc = c.serve, c.forRefresh
	return c
}}

// recycle keeps a call for another request, unless the proxy has seen it: its transport may
// still be dialling, with the call's state.
func (c *call) recycle() {
	if !c.asked {
		*c = call{serveFunc: c.serveFunc, refreshFunc: c.refreshFunc}
		calls.Put(c)
	}
}

// serve asks the origin for the client, whose own handlers are waiting for it.
func (c *call) serve(w http.ResponseWriter, r *http.Request) error {
	u := c.plan.upstream
	c.asked = true
	if r == c.given { // it is passed through, on its own goroutine
		c.writer.close()
		c.client.Body = r.Body // the cache may have read some, to see if it is a query
		return classify(u.proxy.ServeHTTP(w, c.client, c.next))
	}
	r, c.copied = c.state.bind(w, r, c.plan)
	return classify(u.loader.ServeHTTP(w, r, nil))
}

// finish takes what the cache returned, and leaves the request as the proxy would have.
func (c *call) finish(w http.ResponseWriter, err error) error {
	c.writer.close()
	if copied := c.copied; copied != nil { // for the access log, handle_response and handle_errors
		own := replacerOf(c.client.Context())
		own.DeleteByPrefix(proxyPlaceholders)
		own.Map(func(name string) (any, bool) {
			if !strings.HasPrefix(name, proxyPlaceholders) {
				return nil, false
			}
			return copied.Get(name)
		})
	}
	if err == nil {
		return nil
	}
	if matched, ok := errors.AsType[*matchedResponse](err); ok {
		return matched.handle(w, c.client, c.next)
	}
	if answer, ok := errors.AsType[statusError](err); ok {
		return answer.error // Caddy asserts the type of some errors, and does not unwrap them
	}
	return err
}

// errReloaded ends a refresh that was booked under an earlier config, whose
// upstreams may have been replaced. Its status is not a failure of the origin.
var errReloaded = statusError{errors.New("the config has been reloaded"), http.StatusTooManyRequests}

// forRefresh returns a handler that can run after the client's request has ended, and
// keeps nothing of it but its state.
func (c *call) forRefresh(*http.Request) httpcache.Next {
	p, state := c.plan, c.state.forRefresh(c.client)
	return func(w http.ResponseWriter, r *http.Request) error {
		if p.upstream.config.Err() != nil {
			return errReloaded
		}
		for _, field := range p.directive.Unkeyed { // they tell of the client, and not of this request
			r.Header.Del(field)
		}
		r, _ = state.bind(w, r, p)
		return classify(p.upstream.loader.ServeHTTP(w, r, nil))
	}
}

// statusError is an answer such as 404, which Caddy's handlers return as an
// error. The cache must not take it for a failure of the origin.
type statusError struct {
	error
	status int
}

func (e statusError) StatusCode() int { return e.status }
func (e statusError) Unwrap() error   { return e.error }

func classify(err error) error {
	if err == nil {
		return nil
	}
	if matched, ok := errors.AsType[*matchedResponse](err); ok {
		return matched
	}
	answer, _ := errors.AsType[caddyhttp.HandlerError](err)
	if answer.StatusCode > 0 && answer.StatusCode < statusClientClosed {
		return statusError{err, answer.StatusCode}
	}
	return err
}
