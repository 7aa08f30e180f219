package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// raw sends a request as it is written, and reads the response's header.
func (p *runningProxy) raw(target, fields string) (*http.Response, *net.TCPConn, *bufio.Reader) {
	p.t.Helper()
	conn, err := net.Dial("tcp", p.listen)
	require.NoError(p.t, err)
	p.t.Cleanup(func() { _ = conn.Close() })
	require.NoError(p.t, conn.SetDeadline(time.Now().Add(20*time.Second)))
	fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: shop.example\r\n%s\r\n", target, fields)
	r := bufio.NewReader(conn)
	resp, err := http.ReadResponse(r, nil)
	require.NoError(p.t, err)
	return resp, conn.(*net.TCPConn), r
}

func TestProxyKeepsAWebSocketPastItsTimeouts(t *testing.T) {
	p := startProxy(t, startOrigin(t, func(w http.ResponseWriter, _ *http.Request) {
		conn, buffered, err := http.NewResponseController(w).Hijack()
		if !assert.NoError(t, err) {
			return
		}
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		said, _ := io.ReadAll(buffered)
		_, _ = conn.Write(said)
	}), "--send-timeout=200ms")
	resp, conn, r := p.raw("/", "Connection: Upgrade\r\nUpgrade: websocket\r\n")
	require.Equal(t, http.StatusSwitchingProtocols, resp.StatusCode)
	time.Sleep(300 * time.Millisecond) // a socket's deadline knows only real time
	fmt.Fprint(conn, "still there")
	require.NoError(t, conn.CloseWrite())
	echoed, _ := io.ReadAll(r)
	assert.Equal(t, "still there", string(echoed))
}

func TestProxyKeepsRequestsUnderTheOriginsPath(t *testing.T) {
	origin := startOrigin(t, func(w http.ResponseWriter, r *http.Request) { w.Header().Set("X-Target", r.RequestURI) })
	p := startProxy(t, origin+"/public")
	for _, target := range []string{"/../admin", "/a/%2e%2E/../admin", "/..%2Fadmin", `/..\admin`, "/..;/admin", "/..", "http:http://shop.example/admin"} {
		resp, _, _ := p.raw(target, "")
		assert.Equal(t, http.StatusBadRequest, resp.StatusCode, target)
		assert.Empty(t, resp.Header.Get("X-Target"))
	}
	resp, _, _ := p.raw("/a..b/..c?d=/../", "")
	assert.Equal(t, "/public/a..b/..c?d=/../", resp.Header.Get("X-Target"))
	resp, _, _ = startProxy(t, origin).raw("/a/../b", "")
	assert.Equal(t, "/a/../b", resp.Header.Get("X-Target"), "there is no path to leave")
}

func TestProxyLeavesABodyUntypedAfterEarlyHints(t *testing.T) {
	p := startProxy(t, startOrigin(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusEarlyHints)
		w.Header()["Content-Type"] = nil
		w.Header().Set("Cache-Control", "max-age=60")
		fmt.Fprint(w, "<html>a user's text")
	}))
	for _, method := range []string{"GET", "GET", "POST"} {
		resp, _ := p.send(method, p.listen)
		assert.NotContains(t, resp.Header, "Content-Type", method)
	}
}

func TestProxyTurnsDownH2CAndAnswersFromTheCache(t *testing.T) {
	p := startProxy(t, startOrigin(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "max-age=60")
		w.Header().Set("X-Seen", r.Header.Get("Upgrade")+r.Header.Get("Http2-Settings")+r.Header.Get("X-Url-Scheme"))
	}))
	for _, want := range []string{"stored", "hit"} {
		resp, _, _ := p.raw("/", "Connection: Upgrade\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\nX-Url-Scheme: https\r\n")
		assert.Empty(t, resp.Header.Get("X-Seen"))
		assert.Contains(t, resp.Header.Get("Cache-Status"), want)
	}
}
