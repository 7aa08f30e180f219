package xfetchcaddy

import (
	"net/http"
	"slices"
	"strings"
)

// clientWriter makes the cache's response arrive as the proxy's would.
//
// The proxy adds the origin's fields to those that earlier handlers have set, where the
// cache would replace them. So those are taken aside, and put back in front.
type clientWriter struct {
	http.ResponseWriter
	request *http.Request
	plan    *plan

	preset []field
	server []string // Caddy's own, which the proxy removes once the origin has answered
	status int
	hit    bool
}

type field struct {
	name  string
	lines []string
}

// open returns the writer to give the cache.
func (c *clientWriter) open(w http.ResponseWriter, r *http.Request, p *plan) http.ResponseWriter {
	c.ResponseWriter, c.request, c.plan = w, r, p
	h := w.Header()
	for name, lines := range h {
		switch {
		case name == "Vary":
			continue // the cache keys by it, and adds to it
		case strings.HasPrefix(name, "Content-Security-Policy") && slices.ContainsFunc(lines, hasNonce):
			continue // the cache passes such a request through
		case name == "Server":
			c.server = lines
		default:
			c.preset = append(c.preset, field{name, lines})
		}
		delete(h, name)
	}
	return c
}

func hasNonce(policy string) bool { return strings.Contains(policy, "'nonce-") }

// restore puts the preset fields back, once.
func (c *clientWriter) restore() {
	c.prepend()
	c.preset = nil
}

func (c *clientWriter) prepend() {
	h := c.Header()
	for _, f := range c.preset {
		h[f.name] = append(slices.Clip(f.lines), h[f.name]...)
	}
}

// close leaves the header as it was, if no response has begun.
func (c *clientWriter) close() {
	if c.status != 0 {
		return
	}
	c.restore()
	if h := c.Header(); c.server != nil && h["Server"] == nil {
		h["Server"] = c.server
	}
}

func (c *clientWriter) WriteHeader(status int) {
	switch {
	case status < http.StatusOK && status != http.StatusSwitchingProtocols:
		c.prepend() // whoever writes an interim response puts the header back afterwards
	case c.status == 0:
		c.restore()
		c.status, c.hit = status, c.plan.encoder != nil && isHit(c.Header())
	}
	c.ResponseWriter.WriteHeader(status)
}

func (c *clientWriter) Write(body []byte) (int, error) {
	if c.status == 0 {
		c.WriteHeader(http.StatusOK)
	}
	if c.hit {
		c.hit = false // only a first write can be the whole body
		if compressed := c.compress(body); compressed != nil {
			_, err := c.ResponseWriter.Write(compressed)
			return len(body), err
		}
	}
	return c.ResponseWriter.Write(body)
}

// Unwrap is for [http.ResponseController].
func (c *clientWriter) Unwrap() http.ResponseWriter { return c.ResponseWriter }

func isHit(h http.Header) bool {
	lines := h["Cache-Status"]
	return len(lines) > 0 && strings.HasPrefix(lines[len(lines)-1], "XFetch; hit")
}
