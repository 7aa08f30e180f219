package redistest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// Link is the network between one client and a server, for a test to break.
type Link struct {
	Client *redis.Client

	mu        sync.Mutex
	changed   sync.Cond
	addr      string // where new connections go
	conns     map[*linkConn]struct{}
	frozen    bool
	deaf      bool
	cut       bool
	loseReply []byte
	written   int
}

// Link returns a new client on a link of its own.
func (s *Server) Link(t testing.TB) *Link {
	l := &Link{addr: s.Addr, conns: map[*linkConn]struct{}{}}
	l.changed.L = &l.mu
	l.Client = closing(t, redis.NewClient(&redis.Options{Addr: s.Addr, Dialer: l.dial}))
	t.Cleanup(l.Cut)
	return l
}

func (l *Link) change(edit func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	edit()
	l.changed.Broadcast()
}

// Freeze holds back all bytes, as a paused server does. Connections are still accepted.
func (l *Link) Freeze() { l.change(func() { l.frozen = true }) }

// Deafen holds back what the server sends to subscribers.
func (l *Link) Deafen() { l.change(func() { l.deaf = true }) }

// Cut closes all connections, loses what was held back, and refuses new ones.
func (l *Link) Cut() {
	l.change(func() {
		l.cut = true
		for c := range l.conns {
			c.close()
		}
	})
}

// Mend undoes Freeze, Deafen and Cut.
func (l *Link) Mend() { l.change(func() { l.frozen, l.deaf, l.cut = false, false, false }) }

// Redirect leads new connections to another server, as a name does after a failover.
func (l *Link) Redirect(to *Server) { l.change(func() { l.addr = to.Addr }) }

// LoseReply closes the connection in place of the reply to the next request that holds text.
func (l *Link) LoseReply(text string) { l.change(func() { l.loseReply = []byte(text) }) }

// Writes counts the client's round trips, apart from those of subscribers, the tier's
// heartbeat and a new connection's greeting, all of which come when they will.
func (l *Link) Writes() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.written
}

var uncounted = regexp.MustCompile(`:journal\r\n\$5\r\nstate\r\n|^\*\d+\r\n\$\d+\r\n(hello|client)\r\n`)

// linkConn joins the far end of the client's pipe to the server.
type linkConn struct {
	client, server net.Conn
	// Guarded by Link.mu.
	subscriber, doomed, closed bool
	asking                     bool // the client has written since the server last did
}

func (c *linkConn) close() {
	c.closed = true
	_, _ = c.client.Close(), c.server.Close()
}

func (l *Link) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	l.change(func() { addr = l.addr })
	server, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	near, far := net.Pipe()
	c := &linkConn{client: far, server: server}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cut {
		c.close()
		return nil, errors.New("the link is cut")
	}
	l.conns[c] = struct{}{}
	go l.carry(c, server, far, func(data []byte) bool {
		c.subscriber = c.subscriber || bytes.Contains(data, []byte("\r\nsubscribe\r\n"))
		if !c.subscriber && !c.asking && !uncounted.Match(data) {
			l.written++
		}
		c.asking = true
		if l.loseReply != nil && bytes.Contains(data, l.loseReply) {
			c.doomed, l.loseReply = true, nil
		}
		return true
	})
	go l.carry(c, far, server, func([]byte) bool {
		for l.deaf && c.subscriber && !c.closed {
			l.changed.Wait()
		}
		c.asking = false
		return !c.doomed
	})
	return socketLike{near}, nil
}

// socketLike lets the client learn that a pipe was closed as it would from a socket:
// by the end of a read. A bare pipe refuses deadlines by then, with an error that
// go-redis does not retry.
type socketLike struct{ net.Conn }

func (s socketLike) SetReadDeadline(t time.Time) error {
	_ = s.Conn.SetReadDeadline(t)
	return nil
}

// carry copies one direction, while pass allows. It calls pass with the lock held.
func (l *Link) carry(c *linkConn, to io.Writer, from io.Reader, pass func([]byte) bool) {
	defer l.change(func() {
		c.close()
		delete(l.conns, c)
	})
	buffer := make([]byte, 1<<16)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		l.mu.Lock()
		for l.frozen && !c.closed {
			l.changed.Wait()
		}
		ok := pass(buffer[:n])
		l.mu.Unlock()
		if !ok {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
