//go:build unix

package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"sync/atomic"
	"text/tabwriter"
)

// caddyMisses measures what the module costs a request that reaches the origin: see misses.
func (r *rig) caddyMisses(ctx context.Context) error {
	contenders := []contender{caddy("Caddy, no cache", "", ""), caddy("Caddy with xfetch", "", "xfetch")}
	urls := make([]string, len(contenders))
	for i, c := range contenders {
		server, err := r.start(ctx, c, r.server)
		if err != nil {
			return err
		}
		defer server.stop()
		urls[i] = server.url
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "request\tserver\ta second (median)\tslowest turn\tfastest turn\tof no cache\tof xfetch")
	for _, kind := range []string{"pass", "miss"} {
		turns := 0
		err := takeTurns(table, kind, namesOf(contenders), func(i int) (wrkResult, error) {
			turns++
			url, lua, before := urls[i]+"/1KiB?private", "", r.origin.requests.Load()
			if kind == "miss" {
				url, lua = urls[i]+"/1KiB", fmt.Sprintf(newURLs, turns)
			}
			load, err := r.wrk(ctx, url, *turn, lua)
			if reached := r.origin.requests.Load() - before; err == nil && reached < load.requests {
				err = fmt.Errorf("only %d of %d requests reached the origin", reached, load.requests)
			}
			return load, err
		})
		if err != nil {
			return err
		}
	}
	return table.Flush()
}

// caddyEncode measures hits of 70 KB of JSON on a site that has encode.
func (r *rig) caddyEncode(ctx context.Context) error {
	body, random := []byte("["), rand.New(rand.NewPCG(1, 1))
	for len(body) < 70_000 {
		body = fmt.Appendf(body, `{"id":%d,"sku":"%x","name":"Product %d","price":%.2f,"in_stock":%t},`,
			random.Int32(), random.Uint64(), random.IntN(1000), 100*random.Float64(), random.IntN(2) == 0)
	}
	body[len(body)-1] = ']'
	var requests atomic.Int64
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", "max-age=3600")
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		_, _ = w.Write(body)
	}))
	defer origin.Close()
	server, err := r.start(ctx, caddy("Caddy with xfetch", "", "encode zstd gzip\nxfetch"), origin)
	if err != nil {
		return err
	}
	defer server.stop()
	resp, err := origin.Client().Get(server.url) // it asks for gzip
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if !resp.Uncompressed {
		return fmt.Errorf("the response to a gzip client is not compressed: %v", resp.Header)
	}

	codings := []string{"identity", "zstd", "gzip"}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "body\tclient accepts\thits/s (median)\tslowest turn\tfastest turn\tof identity\tof gzip")
	err = takeTurns(table, "70 KB", codings, func(i int) (wrkResult, error) {
		return r.wrk(ctx, server.url+"/", *turn, fmt.Sprintf("wrk.headers['Accept-Encoding'] = %q", codings[i]))
	})
	if err != nil {
		return err
	}
	if missed := requests.Load() - 1; missed > 0 {
		return fmt.Errorf("%d requests were not hits", missed)
	}
	return table.Flush()
}
