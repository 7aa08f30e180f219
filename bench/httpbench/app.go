//go:build unix

package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"text/tabwriter"
)

// app replays paths through each cache to a real application, one request at a
// time. Of the visitors, 5% are logged in, 70% have only analytics cookies, and
// the rest have none.
func (r *rig) app(ctx context.Context) error {
	target, err := url.Parse(*appURL)
	if err != nil || target.Host == "" || *appSession == "" || *appUser == "" {
		return errors.New("the app scenario needs -app, -paths, -session and -user")
	}
	paths, err := os.ReadFile(*appPaths)
	if err != nil {
		return err
	}
	var calls atomic.Int64
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.Transport = plainClient.Transport
	counter := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		forward.ServeHTTP(w, r)
	}))
	defer counter.Close()

	ignoring, err := r.proxyWithRules("xfetch proxy, ignore_cookies", "rule {\nignore_cookies _ga _gid\n}\n")
	if err != nil {
		return err
	}
	sessionName, _, _ := strings.Cut(*appSession, "=")
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "server\trequests\torigin requests\thit ratio\tthe user got her own page\tothers got hers")
	for _, c := range []contender{
		xfetchProxy("xfetch proxy"), caddy("Caddy with xfetch", "", "xfetch"), nginx("nginx", "", ""),
		ignoring,
		nginx("nginx, session bypasses, Vary ignored", "", fmt.Sprintf("proxy_ignore_headers Vary; proxy_cache_bypass $cookie_%[1]s; proxy_no_cache $cookie_%[1]s;", sessionName)),
	} {
		server, err := r.start(ctx, c, counter)
		if err != nil {
			return err
		}
		calls.Store(0)
		requests := strings.Fields(string(paths))
		own, leaked, err := browse(ctx, server.url, requests)
		server.stop()
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		fmt.Fprintf(table, "%s\t%d\t%d\t%.1f%%\t%d\t%d\n", c.name, len(requests), calls.Load(),
			100-100*float64(calls.Load())/float64(len(requests)), own, leaked)
	}
	return table.Flush()
}

var acceptEncodings = []string{"gzip, deflate, br, zstd", "gzip, deflate, br", "gzip, deflate", "gzip"}

// browse counts the pages with the user's text that she got, and that others got.
func browse(ctx context.Context, base string, paths []string) (own, leaked int, err error) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, path := range paths {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, base+path, nil)
		if err != nil {
			return 0, 0, err
		}
		request.Header.Set("Accept-Encoding", acceptEncodings[random.IntN(len(acceptEncodings))])
		seen := &leaked
		switch visitor := random.Float64(); {
		case visitor < 0.05:
			request.Header.Set("Cookie", *appSession)
			seen = &own
		case visitor < 0.75:
			request.Header.Set("Cookie", fmt.Sprintf("_ga=GA1.1.%d; _gid=GA1.1.%d", random.Uint32(), random.Uint32()))
		}
		body, err := decodedBody(request)
		if err != nil {
			return 0, 0, fmt.Errorf("%s: %w", path, err)
		}
		if bytes.Contains(body, []byte(*appUser)) {
			*seen++
		}
	}
	return own, leaked, nil
}

func decodedBody(request *http.Request) ([]byte, error) {
	resp, err := plainClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, errors.New(resp.Status)
	}
	var body io.Reader = resp.Body
	if resp.Header.Get("Content-Encoding") == "gzip" {
		if body, err = gzip.NewReader(body); err != nil {
			return nil, err
		}
	}
	return io.ReadAll(body)
}
