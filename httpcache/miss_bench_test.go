package httpcache

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

// coldHandler returns a function that asks for a new URL each time.
func coldHandler(t testing.TB, request []string, response ...string) func() {
	handler, err := NewHandler(page(response...), Options{MaxBytes: 32 << 20})
	require.NoError(t, err)
	t.Cleanup(func() { _ = handler.Close() })
	r, w := httptest.NewRequestWithContext(t.Context(), "GET", "/products/0", nil), &sink{http.Header{}}
	r.Header = header(request...)
	n := int64(0)
	return func() {
		var path [32]byte
		n++
		r.URL.Path = string(strconv.AppendInt(append(path[:0], "/products/"...), n, 10))
		r.RequestURI = r.URL.Path
		clear(w.header)
		handler.ServeHTTP(w, r)
	}
}

func BenchmarkMiss(b *testing.B) {
	plain := []string{"User-Agent", "curl/8", "Accept", "*/*"}
	for _, c := range []struct {
		name              string
		request, response []string
	}{
		{"plain", plain, []string{cc, "max-age=3600"}},
		{"browser", browser, []string{cc, "max-age=3600"}},
		{"browser/vary", browser, []string{cc, "max-age=3600", "Vary", "Accept-Encoding"}},
		{"private", browser, []string{cc, "private"}},
	} {
		b.Run(c.name, func(b *testing.B) {
			serve := coldHandler(b, c.request, c.response...)
			b.ReportAllocs()
			for b.Loop() {
				serve()
			}
		})
	}
}
