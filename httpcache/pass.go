package httpcache

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/felixge/httpsnoop"

	"github.com/xfetch/xfetch/httpcache/internal/rfc"
	"github.com/xfetch/xfetch/internal/engine"
	"github.com/xfetch/xfetch/internal/sched"
	"github.com/xfetch/xfetch/xfetch"
)

var errOriginFailed = errors.New("httpcache: the origin failed")

// takeTurn waits for a turn at the origin. A closed cache has no limit to keep, and lets every request go.
func (c *Cache) takeTurn(client context.Context, target sched.Target) (*engine.Admission, error) {
	turn, err := c.loads.Admit(client, target)
	if errors.Is(err, xfetch.ErrClosed) {
		return nil, nil
	}
	return turn, err
}

// admit gives a request that is to be passed its place among the loads.
func (q *lookup) admit() {
	a, client := &q.answer, q.forward.Context()
	turn, err := q.cache.takeTurn(client, q.destination())
	switch {
	case err == nil:
		a.turn = turn
	case errors.Is(err, xfetch.ErrOverloaded):
		a.fail(overloaded, reasonOverloaded)
	default:
		a.err, a.Outcome, a.Reason = err, OutcomeError, reasonClientLeft
	}
}

// notePass counts a request that was passed to the origin at began, and has now been
// answered with status, or 0 if there was no answer.
func (q *lookup) notePass(began time.Time, status int, err error) {
	c, a := q.cache, &q.answer
	a.OriginStatus, a.OriginTime = status, c.now().Sub(began)
	c.counts.passes.Add(1)
	switch left := q.forward.Context().Err(); {
	case left != nil:
		err = left
	case rfc.IsFailure(status) || err != nil && isOriginFailure(err):
		c.counts.failures.Add(1)
		err = errOriginFailed
	default:
		err = nil
	}
	a.turn.Done(err)
}

// passage watches for the moment when a passed request's header is final.
type passage struct {
	lookup *lookup // used only until answered is set, since a handler may keep its writer
	header http.Header
	write  *write
	began  time.Time
	http10 bool

	answered bool
	outdated []string
}

// passToNext gives the next handler the request as it is, with a writer that has all
// the abilities of the client's.
func (q *lookup) passToNext() (err error) {
	c, r := q.cache, q.forward
	p := &passage{lookup: q, header: q.writer.Header(), write: q.write(), began: c.now(), http10: isHTTP10(r)}
	defer func() {
		if !p.answered { // it panicked
			p.answered = true
			q.notePass(p.began, 0, http.ErrAbortHandler)
		}
		// A transaction may commit after the header is written, and a read between
		// the two would store what is about to be replaced.
		c.invalidate(r.Context(), p.outdated)
	}()
	err = q.route.Next(httpsnoop.Wrap(q.writer, p.hooks()), r)
	switch {
	case p.answered:
	case err != nil:
		p.note(0, err)
	default:
		p.note(http.StatusOK, nil)
	}
	return err
}

func (p *passage) note(status int, err error) {
	p.answered = true
	p.lookup.notePass(p.began, status, err)
	p.header.Add("Cache-Status", p.lookup.answer.cacheStatus())
	if err == nil {
		p.outdated = p.write.outdated(status, p.header)
	}
}

func (p *passage) begin(status int) {
	if !p.answered {
		p.note(status, nil)
		p.lookup.cache.invalidateFirst(p.lookup.forward.Context(), p.outdated) // before the client can learn of the write
	}
}

func (p *passage) hooks() httpsnoop.Hooks {
	return httpsnoop.Hooks{
		WriteHeader: func(next httpsnoop.WriteHeaderFunc) httpsnoop.WriteHeaderFunc {
			return func(status int) {
				if !rfc.IsInterim(status) {
					p.begin(status)
				} else if p.http10 {
					return // it would take this for the response (RFC 9110 §15.2)
				}
				next(status)
			}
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
		Hijack: func(next httpsnoop.HijackFunc) httpsnoop.HijackFunc {
			return func() (net.Conn, *bufio.ReadWriter, error) {
				conn, buffered, err := next()
				if err == nil {
					p.begin(http.StatusSwitchingProtocols)
				}
				return conn, buffered, err
			}
		},
	}
}
