package xfetchcaddy

import (
	"bytes"
	"hash/maphash"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/encode"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/headers"
	"golang.org/x/net/http/httpguts"

	"github.com/xfetch/xfetch/xfetch"
)

// The encode handler would compress every hit anew. So what it makes of a body is
// remembered, and sent in the body's place; encode leaves a compressed response alone.
//
// The cache itself keeps the origin's bytes. All codings thus share one request to the
// origin, and ranges and validators mean what they do without a cache. A compressed body
// is found by the content that it was made from, so no purge needs to know of it.

const (
	// compressedShare is the part of max_bytes that compressed bodies may take besides.
	// Text shrinks to less than that.
	compressedShare = 4
	// compressedLifetime frees the memory of bodies that are no longer sent.
	compressedLifetime = 10 * time.Minute
	// compressedOverhead is about the memory of an entry's key and bookkeeping.
	compressedOverhead = 256
)

type compressedKey struct {
	encoder *encode.Encode
	coding  string
	size    int
	sum     uint64
}

// bodySeed is secret, so that nobody can choose bodies that collide.
var bodySeed = maphash.MakeSeed()

func newCompressedBodies(maxBytes int64) (*xfetch.Cache[compressedKey, []byte], error) {
	return xfetch.New(xfetch.Options[compressedKey, []byte]{
		TTL: compressedLifetime, Refresh: xfetch.Never, MaxBytes: maxBytes/compressedShare + 1,
		Size: func(_ compressedKey, body []byte) int64 { return int64(cap(body)) + compressedOverhead },
	})
}

// compress returns what encode would make of a hit's body, and changes the header as it
// would. It returns nil if that is better left to encode.
//
// The header can still be changed, since encode holds it back until the first write.
func (c *clientWriter) compress(body []byte) []byte {
	encoder, h := c.plan.encoder, c.Header()
	if encoder.MinLength <= 0 || len(body) <= encoder.MinLength {
		return nil
	}
	codings := encode.AcceptedEncodings(c.request, encoder.Prefer)
	length, _ := strconv.Atoi(h.Get("Content-Length"))
	if len(codings) == 0 || !slices.Contains(encoder.Prefer, codings[0]) || length != len(body) ||
		!wouldCompress(encoder, c.status, h) || !leadsToEncode(c.ResponseWriter) {
		return nil
	}
	ctx, bodies := c.request.Context(), c.plan.upstream.app.store.compressed
	key := compressedKey{encoder, codings[0], len(body), maphash.Bytes(bodySeed, body)}
	compressed, ok := bodies.Lookup(ctx, key)
	if !ok {
		if compressed = runEncoder(encoder, key.coding, c.status, h, body); compressed == nil {
			return nil
		}
		key.coding = strings.Clone(key.coding)
		_ = bodies.Set(ctx, key, compressed) // one that does not fit is compressed again
	}

	h["Content-Encoding"], h["Content-Length"] = codings[:1], []string{strconv.Itoa(len(compressed))}
	delete(h, "Accept-Ranges")
	if !httpguts.HeaderValuesContainsToken(h["Vary"], "Accept-Encoding") {
		h.Add("Vary", "Accept-Encoding")
	}
	if etag := h.Get("Etag"); etag != "" && !strings.HasPrefix(etag, "W/") {
		h.Set("Etag", strings.TrimSuffix(etag, `"`)+"-"+key.coding+`"`)
	}
	return compressed
}

// wouldCompress is false, too, for a response whose type encode has yet to guess, or
// whose header it has already sent.
func wouldCompress(encoder *encode.Encode, status int, h http.Header) bool {
	return status != http.StatusPartialContent && len(h["Content-Encoding"]) == 0 && h.Get("Content-Type") != "" &&
		!strings.HasPrefix(strings.ToLower(h.Get("Content-Type")), "text/event-stream") && !caddyhttp.IsIncremental(h) &&
		!httpguts.HeaderValuesContainsToken(h["Cache-Control"], "no-transform") && encoder.Matcher.Match(status, h)
}

var encodePackage, headersPackage = packageOf(encode.Encode{}), packageOf(headers.Handler{})

// leadsToEncode reports whether a body that is written to w reaches encode as it is, and
// not by way of templates, say. Caddy does not export the types of these writers.
func leadsToEncode(w http.ResponseWriter) bool {
	for packageOf(w) == headersPackage {
		wrapper, ok := w.(interface{ Unwrap() http.ResponseWriter })
		if !ok {
			return false
		}
		w = wrapper.Unwrap()
	}
	return packageOf(w) == encodePackage
}

// runEncoder has encode compress a response, at the level that it is configured with.
func runEncoder(encoder *encode.Encode, coding string, status int, h http.Header, body []byte) []byte {
	out := &bufferWriter{header: h.Clone()}
	request := &http.Request{Header: http.Header{"Accept-Encoding": {coding}}}
	err := encoder.ServeHTTP(out, request, caddyhttp.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) error {
		w.WriteHeader(status)
		_, err := w.Write(body)
		return err
	}))
	if err != nil || out.header.Get("Content-Encoding") != coding {
		return nil
	}
	return bytes.Clone(out.Bytes()) // without the buffer's spare room
}

type bufferWriter struct {
	bytes.Buffer
	header http.Header
}

func (b *bufferWriter) Header() http.Header { return b.header }
func (*bufferWriter) WriteHeader(int)       {}
