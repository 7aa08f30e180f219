package httpcache

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// BenchmarkQueryHit compares the hit of a 1 KiB GraphQL query with that of a GET for the
// same response: in this process, and through net/http's server on one connection.
func BenchmarkQueryHit(b *testing.B) {
	query := fmt.Sprintf(`{"query":"{%-1010s}"}`, strings.Repeat("field ", 160))
	response := fmt.Sprintf(`{"data":{"field":"%s"}}`, strings.Repeat("x", 1<<10))
	handler, err := NewHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		respond(w, response, cc, "max-age=3600", "Content-Type", "application/json")
	}), graphQL)
	require.NoError(b, err)
	defer handler.Close()
	server := httptest.NewServer(handler)
	defer server.Close()

	for _, c := range []struct{ method, path, body string }{{http.MethodGet, "/products/42", ""}, {http.MethodPost, "/graphql", query}} {
		body := strings.NewReader(c.body)
		r := httptest.NewRequest(c.method, c.path, body)
		r.Header = header("User-Agent", "curl/8", "Accept", "application/json")
		if c.body != "" {
			r.Header.Set("Content-Type", "application/json")
		}
		measure := func(b *testing.B, send func()) {
			send()
			loads := handler.Stats().Loads
			b.ReportAllocs()
			for b.Loop() {
				send()
			}
			require.LessOrEqual(b, handler.Stats().Loads, loads+1, "they were not hits")
		}
		b.Run("process/"+c.method, func(b *testing.B) {
			w := &sink{http.Header{}}
			measure(b, func() { body.Reset(c.body); clear(w.header); handler.ServeHTTP(w, r) })
		})
		b.Run("server/"+c.method, func(b *testing.B) {
			var wire bytes.Buffer
			body.Reset(c.body)
			require.NoError(b, r.Write(&wire))
			conn, err := net.Dial("tcp", server.Listener.Addr().String())
			require.NoError(b, err)
			defer conn.Close()
			replies := bufio.NewReader(conn)
			measure(b, func() {
				_, err := conn.Write(wire.Bytes())
				for line := []byte(nil); err == nil && string(line) != "\r\n"; {
					line, err = replies.ReadSlice('\n')
				}
				if _, short := io.CopyN(io.Discard, replies, int64(len(response))); err != nil || short != nil {
					b.Fatal(err, short)
				}
			})
		})
	}
}
