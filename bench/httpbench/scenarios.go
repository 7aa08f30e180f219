//go:build unix

package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"text/tabwriter"
	"time"
)

func (r *rig) hits(ctx context.Context) error {
	return r.compareHits(ctx, "bare", "Varnish", []contender{
		goServer("bare net/http", "bare"), goServer("httpcache.Handler", "handler"), xfetchProxy("xfetch proxy"),
		// tcp_nopush speeds up small bodies, and on loopback stalls large ones.
		nginx("nginx, tcp_nopush", "", ""), nginx("nginx, no tcp_nopush", "", "tcp_nopush off;"), varnish("Varnish", "10", "", ""),
	})
}

func (r *rig) caddyHits(ctx context.Context) error {
	var respond string
	for path, body := range bodies {
		respond += fmt.Sprintf("respond %s %s\n", path, body)
	}
	return r.compareHits(ctx, "respond", "Souin", []contender{
		caddy("respond", "", "header Cache-Control max-age=3600\n"+respond), caddy("xfetch", "", "xfetch"), caddy("Souin", "cache", "cache"),
	})
}

// compareHits measures throughput on stored responses.
func (r *rig) compareHits(ctx context.Context, first, last string, contenders []contender) error {
	paths := []string{"/1KiB", "/64KiB"}
	urls := make([]string, len(contenders))
	for i, c := range contenders {
		server, err := r.start(ctx, c, r.server)
		if err != nil {
			return err
		}
		defer server.stop()
		urls[i] = server.url
		for _, path := range paths {
			if _, body, err := get(ctx, server.url+path); err != nil || !bytes.Equal(body, bodies[path]) {
				return fmt.Errorf("%s does not serve %s (error: %w)", c.name, path, err)
			}
		}
	}

	warmed := r.origin.requests.Load()
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "body\tserver\thits/s (median)\tslowest turn\tfastest turn\tof %s\tof %s\n", first, last)
	for _, path := range paths {
		err := takeTurns(table, path[1:], namesOf(contenders), func(i int) (wrkResult, error) { return r.wrk(ctx, urls[i]+path, *turn, "") })
		if err != nil {
			return err
		}
	}
	if missed := r.origin.requests.Load() - warmed; missed > 0 {
		return fmt.Errorf("%d requests were not hits", missed)
	}
	return table.Flush()
}

// takeTurns writes a row for each name, with its throughput, also as a ratio to the first's
// and the last's. They take short turns, so that drift in the machine's speed falls on all alike.
func takeTurns(table io.Writer, title string, names []string, measure func(i int) (wrkResult, error)) error {
	rates := make([][]float64, len(names))
	for round := range *rounds {
		for n := range names {
			i := (n + round) % len(names)
			load, err := measure(i)
			if err != nil {
				return fmt.Errorf("%s: %w", names[i], err)
			}
			rates[i] = append(rates[i], load.rate)
		}
	}
	for i, name := range names {
		fmt.Fprintf(table, "%s\t%s\t%.0f\t%.0f\t%.0f\t%.2f\t%.2f\n", title, name,
			median(rates[i]), slices.Min(rates[i]), slices.Max(rates[i]), ratio(rates[i], rates[0]), ratio(rates[i], rates[len(rates)-1]))
	}
	return nil
}

func namesOf(contenders []contender) (names []string) {
	for _, c := range contenders {
		names = append(names, c.name)
	}
	return names
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// ratio compares two servers round by round, and returns the median.
func ratio(a, b []float64) float64 {
	ratios := make([]float64, len(a))
	for round := range a {
		ratios[round] = a[round] / b[round]
	}
	return median(ratios)
}

// expiry measures one hot URL as it expires again and again. Each peer runs
// set to make clients wait, and set to give them stale responses. Varnish also
// runs set to refresh early.
func (r *rig) expiry(ctx context.Context) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "server\trequests/s\tp99.9\tslowest\tstale samples\trefreshes\torigin requests")
	for _, c := range []contender{
		xfetchProxy("xfetch proxy"),
		nginx("nginx", "", ""), varnish("Varnish, no grace", "0", "", ""),
		nginx("nginx, use_stale", "", "proxy_cache_use_stale updating; proxy_cache_background_update on;"),
		varnish("Varnish, grace", "10", "", ""), varnish("Varnish, grace within the TTL", "0", "", earlyRefresh),
	} {
		if err := r.expiryOn(ctx, c, table); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
	}
	return table.Flush()
}

func (r *rig) expiryOn(ctx context.Context, c contender, table io.Writer) error {
	server, err := r.start(ctx, c, r.server)
	if err != nil {
		return err
	}
	defer server.stop()
	url := server.url
	if _, _, err := get(ctx, url+"/hot"); err != nil {
		return err
	}
	requests, waves := r.origin.requests.Load(), r.origin.waves.Load()
	var stale, samples int
	sampled := make(chan error, 1)
	go func() {
		var err error
		stale, samples, err = sampleStaleness(ctx, url+"/hot", time.Now().Add(*watch))
		sampled <- err
	}()
	load, err := r.wrk(ctx, url+"/hot", *watch, "")
	if err != nil {
		return err
	}
	if err := <-sampled; err != nil {
		return err
	}
	fmt.Fprintf(table, "%s\t%.0f\t%.1f ms\t%.1f ms\t%d of %d\t%d\t%d\n", c.name, load.rate, load.p999, load.slowest,
		stale, samples, r.origin.waves.Load()-waves, r.origin.requests.Load()-requests)
	return nil
}

// sampleStaleness counts the responses that had expired before they were asked
// for. It runs beside wrk, which would slow down if it parsed headers.
func sampleStaleness(ctx context.Context, url string, until time.Time) (stale, samples int, err error) {
	for asked := time.Now(); asked.Before(until); asked = time.Now() {
		header, _, err := get(ctx, url)
		if err != nil {
			return 0, 0, err
		}
		sent, err := time.Parse(time.RFC3339Nano, header.Get("X-Sent"))
		if err != nil {
			return 0, 0, err
		}
		samples++
		if asked.Sub(sent) > hotLifetime {
			stale++
		}
		time.Sleep(10 * time.Millisecond)
	}
	return stale, samples, nil
}

func get(ctx context.Context, url string) (http.Header, []byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, nil, err
	}
	resp, err := plainClient.Do(request)
	if err != nil {
		return nil, nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return resp.Header, body, err
}

var plainClient = &http.Client{Transport: &http.Transport{DisableCompression: true}, Timeout: 10 * time.Second}
