package httpcache

import (
	"net/http"
	"sync"

	"github.com/xfetch/xfetch/httpcache/internal/rfc"
)

// origin is where a load's request goes: a base transport, or a router. Both push their
// response into a receiver, so a router runs on the load's own goroutine.
type origin interface {
	// ask sends r, and returns once the receiver has had all that it wants.
	ask(r *http.Request, to receiver)
}

// receiver takes one response. It gets begin, then any number of write and flush, and then
// end. If there is no response, it gets only end.
type receiver interface {
	// begin reports whether the receiver wants the body. If not, it gets no more calls, and
	// must see that resp.Body is closed. The header is the receiver's to keep.
	begin(resp *http.Response) bool
	write(p []byte) (int, error)
	flush()
	end(err error)
}

// origin returns where this request's own loads go.
func (q *lookup) origin() origin {
	if q.base != nil {
		return q.base
	}
	if q.router == nil {
		q.router = &routerCall{next: q.route.Next, logger: q.cache.options.Logger, client: q.writer}
	}
	return q.router
}

type baseTransport struct{ http.RoundTripper }

func (t *baseTransport) ask(r *http.Request, to receiver) {
	resp, err := t.RoundTrip(r)
	if err != nil {
		to.end(err)
		return
	}
	normalize(resp)
	resp.Header = detachFields(resp.Header)
	if to.begin(resp) {
		to.end(pump(resp, to))
	}
}

var copyBuffers = sync.Pool{New: func() any { return new([readStep]byte) }}

// pump passes on a transport's body, and closes it.
func pump(resp *http.Response, to receiver) error {
	defer resp.Body.Close()
	if resp.ContentLength < 0 || resp.ContentLength > streamAfter {
		to.flush() // as the origin has flushed its header
	}
	buffer := copyBuffers.Get().(*[readStep]byte)
	defer copyBuffers.Put(buffer)
	for {
		n, err := resp.Body.Read(buffer[:])
		if _, refused := to.write(buffer[:n]); refused != nil {
			return refused
		}
		if isEOF(err) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// normalize allows for the liberties that http.Client allows a RoundTripper.
func normalize(resp *http.Response) {
	if resp.Header == nil || !rfc.IsCanonical(resp.Header) {
		resp.Header = rfc.Canonical(resp.Header)
	}
	if resp.Body == nil {
		resp.Body = http.NoBody
	}
}
