//go:build unix

package main

import (
	"context"
	"fmt"
	"os"
	"text/tabwriter"
)

// newURLs has wrk ask for a URL that no thread or turn has asked for.
const newURLs = `local threads, n, before, after = 0, 0
function setup(thread) threads = threads + 1; thread:set("id", threads) end
function init() before, after = wrk.format(nil, wrk.path .. "?%d-" .. id .. "-@"):match("^(.*)@(.*)$") end
function request() n = n + 1; return before .. n .. after end`

// misses measures requests that reach the origin, which answers at once with 1 KiB.
// A miss is for a new URL, and is stored. A pass is for one URL, whose response is private.
func (r *rig) misses(ctx context.Context) error {
	contenders := []contender{
		xfetchProxy("xfetch proxy"),
		nginx("nginx", "", "proxy_cache_bypass $is_private; proxy_no_cache $is_private;"),
		varnish("Varnish, told what passes", "10", "", `sub vcl_recv { if (req.url ~ "private$") { return (pass); } }`),
		varnish("Varnish", "10", "", ""),
	}
	urls := make([]string, len(contenders))
	for i, c := range contenders {
		server, err := r.start(ctx, c, r.server)
		if err != nil {
			return err
		}
		defer server.stop()
		urls[i] = server.url
	}
	reachOrigin := func(url, lua string) (wrkResult, error) {
		before := r.origin.requests.Load()
		load, err := r.wrk(ctx, url, *turn, lua)
		if reached := r.origin.requests.Load() - before; err == nil && reached < load.requests {
			err = fmt.Errorf("only %d of %d requests reached the origin", reached, load.requests)
		}
		return load, err
	}

	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "request\tserver\ta second (median)\tslowest turn\tfastest turn\tof xfetch\tof Varnish")
	err := takeTurns(table, "pass", namesOf(contenders), func(i int) (wrkResult, error) { return reachOrigin(urls[i]+"/1KiB?private", "") })
	if err != nil {
		return err
	}
	turns := 0
	err = takeTurns(table, "miss", namesOf(contenders), func(i int) (wrkResult, error) {
		turns++
		return reachOrigin(urls[i]+"/1KiB", fmt.Sprintf(newURLs, turns))
	})
	if err != nil {
		return err
	}
	return table.Flush()
}
