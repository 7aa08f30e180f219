package xfetchcaddy

import (
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/bcrypt"
)

// twins runs one site twice in Caddy: as it is written, and without its xfetch directives.
// The origins answer by the request alone, so the second says what is right for the first.
//
// In a site, BLUE and GREEN are two origins, GUARD checks a session, USERS are ann and bob
// for basic_auth, and FILES is a folder.
type twins struct {
	*rig
	words    *strings.Replacer
	files    string
	written  string
	linkUsed [2]atomic.Bool
}

func newTwins(t *testing.T) *twins {
	tw := &twins{rig: newRig(t), files: t.TempDir()}
	serve := func(handler http.HandlerFunc) string {
		server := httptest.NewServer(handler)
		t.Cleanup(server.Close)
		return server.Listener.Addr().String()
	}
	hash, err := bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost)
	require.NoError(t, err)
	tw.words = strings.NewReplacer("BLUE", serve(tw.echo("blue")), "GREEN", serve(tw.echo("green")), "GUARD", serve(guard),
		"USERS", fmt.Sprintf("{;ann %s;bob %[1]s;}", hash), "FILES", tw.files)
	for name, text := range map[string]string{"en/page.html": "hello", "fr/page.html": "bonjour", "page.html": "<b>{{.Req.Header.Get `X-Lang`}}</b>", "download": "paid for"} {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(tw.files, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(tw.files, name), []byte(text), 0o600))
	}
	return tw
}

// echo is an origin that shows all that Caddy may have told it, and sends no Vary.
func (tw *twins) echo(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		tw.calls.Add(1)
		body := fmt.Sprintln(name, r.Host, r.RequestURI, "{{.Req.Header.Get `X-Lang`}}")
		for _, field := range []string{"X-Forwarded-Host", "X-Forwarded-Proto", "X-Who", "X-Role", "X-Region", "X-Debug"} {
			body += fmt.Sprintln(field, r.Header[field])
		}
		h := w.Header()
		h.Set("X-Origin", name)
		h.Set("Accept-Ranges", "bytes")
		h.Set("Content-Type", "text/html")
		h.Set("X-Frame-Options", "SAMEORIGIN")
		h.Set("Cache-Control", "public, max-age=600")
		switch path := r.URL.Path; {
		case strings.HasSuffix(path, "/own"):
			h.Set("Cache-Control", "max-age=600")
			body += fmt.Sprintln(r.Header["Authorization"], r.Header["Cookie"])
		case strings.HasSuffix(path, "/big"):
			h.Set("Server", name)
			body += strings.Repeat("padding ", 200)
		case strings.HasSuffix(path, "/missing"):
			w.WriteHeader(http.StatusNotFound)
			_, _ = io.WriteString(w, body)
			return
		case strings.HasSuffix(path, "/link"): // works once on each of the twins
			h.Set("Cache-Control", "private, no-store")
			if tw.linkUsed[len(r.Header["X-Plain"])].Swap(true) {
				w.WriteHeader(http.StatusGone)
			} else {
				h.Set("X-Accel-Redirect", "/download")
				w.WriteHeader(http.StatusOK)
			}
			return
		}
		h.Set("ETag", fmt.Sprintf(`"%x"`, crc32.ChecksumIEEE([]byte(body))))
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(body))
	}
}

// guard lets in whoever has a session, and names their role.
func guard(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "public, max-age=600")
	if session, err := r.Cookie("session"); err == nil {
		w.Header().Set("X-Role", session.Value)
	} else {
		w.WriteHeader(http.StatusUnauthorized)
	}
}

func login(user string) []string {
	return []string{"Authorization", "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":secret"))}
}

// load takes a site's directives, or whole sites if they hold PORT. An xfetch with
// settings has them in brackets: xfetch[ttl 1h]. Named routes come first, before the word SITES.
func (tw *twins) load(site string) {
	tw.Helper()
	tw.written = strings.ReplaceAll(site, ";", "\n")
	if !strings.Contains(site, "PORT") {
		site = "http://PORT {;" + site + ";}"
	}
	named, site, found := strings.Cut(site, "SITES")
	if !found {
		named, site = "", named
	}
	cached, plain := []string{tw.words.Replace(named)}, []string{}
	for line := range strings.SplitSeq(tw.words.Replace(site), ";") {
		if strings.HasPrefix(line, "xfetch") {
			cached = append(cached, strings.NewReplacer("[", " {;", "]", ";}").Replace(line))
		} else {
			cached, plain = append(cached, strings.ReplaceAll(line, "PORT", "SITE")), append(plain, strings.ReplaceAll(line, "PORT", "SECOND"))
		}
	}
	require.NoError(tw, tw.tryLoad(trustLoopback, strings.Join(append(cached, plain...), ";")), tw.written)
}

type answer struct {
	Status int
	Header http.Header
	Body   string
	Broken error // intercept keeps the length of the body that it replaces
}

// agree sends a request to both, and returns the answer and its Cache-Status.
func (tw *twins) agree(method, path string, fields ...string) (answer, string) {
	tw.Helper()
	want, _ := tw.ask(method, tw.second+path, append([]string{"X-Plain", "1"}, fields...))
	got, status := tw.ask(method, tw.site+path, fields)
	require.Equal(tw, want, got, "%s %s %q: %s, on the site\n%s", method, path, fields, status, tw.written)
	return got, status
}

func (tw *twins) ask(method, target string, fields []string) (_ answer, cacheStatus string) {
	tw.Helper()
	resp, body, broken := tw.exchange(method, "http://"+target, "", fields...)
	var decoder io.Reader
	var err error
	switch coding := resp.Header.Get("Content-Encoding"); {
	case body != "" && coding == "gzip":
		decoder, err = gzip.NewReader(strings.NewReader(body))
	case body != "" && coding == "zstd":
		decoder, err = zstd.NewReader(strings.NewReader(body), zstd.WithDecoderConcurrency(1))
	}
	require.NoError(tw, err)
	decoded, err := io.ReadAll(cmp.Or(decoder, io.Reader(strings.NewReader(body))))
	require.NoError(tw, err)
	cacheStatus = strings.Join(resp.Header.Values("Cache-Status"), ", ")
	for _, own := range []string{"Cache-Status", "Age", "Date"} {
		resp.Header.Del(own)
	}
	if method != "HEAD" {
		resp.Header.Del("Content-Length") // the client has checked it, and a stream has none
	}
	return answer{resp.StatusCode, resp.Header, string(decoded), broken}, cacheStatus
}

// visit has the clients ask in turn, twice over, and returns the number of hits.
func (tw *twins) visit(path string, clients ...[]string) (hits int) {
	tw.Helper()
	for range 2 {
		for _, fields := range clients {
			if _, status := tw.agree("GET", path, fields...); strings.Contains(status, "; hit") {
				hits++
			} else {
				tw.Log(status)
			}
		}
	}
	return hits
}
