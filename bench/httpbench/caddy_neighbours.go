//go:build unix

package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"text/tabwriter"
	"time"
)

const (
	otherSite = "other.example"
	lightRate = capacity / 10
	floodRate = capacity * 3
	pollRate  = 50
	// settling is left out of the figures for a flood: a limit needs evidence first.
	settling = 3 * time.Second
)

// neighbours is the origin of one site. /search and /products share its pool, /cheap needs
// none, and /poll is never answered.
type neighbours struct{ pool *pooledOrigin }

func (o neighbours) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case strings.HasPrefix(r.URL.Path, "/cheap/"):
		time.Sleep(time.Millisecond)
		w.Header().Set("Cache-Control", "no-store")
	case strings.HasPrefix(r.URL.Path, "/poll/"):
		hang(w, r)
	default:
		o.pool.ServeHTTP(w, r)
	}
}

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

const nginxSites = `daemon off;
worker_processes auto;
pid nginx.pid;
events { worker_connections 4096; }
http {
	access_log off;
	error_log /dev/null;
	client_body_temp_path body; proxy_temp_path proxy;
	fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
	proxy_http_version 1.1;
	proxy_set_header Connection "";
	upstream limited { zone limited 64k; server %[2]s max_conns=%[4]d; keepalive 64; }
	upstream free { server %[2]s; keepalive 64; }
	upstream other { zone other 64k; server %[3]s max_conns=%[4]d; keepalive 64; }
	server { listen %[1]s; location %[5]s { proxy_pass http://limited; } %[6]s }
	server { listen %[1]s; server_name ` + otherSite + `; location / { proxy_pass http://other; } }
}
`

// twoSites returns servers that have a second site, with an origin of its own.
func twoSites(other string) []contender {
	caddySites := func(name, directive string) contender {
		return contender{name, func(address, origin, dir string) ([]string, error) {
			port := address[strings.LastIndex(address, ":"):]
			// The template ends with the second site's reverse_proxy.
			first := fmt.Sprintf("%[1]s\nreverse_proxy %[2]s\n}\nhttp://%[3]s%[4]s {\n%[1]s", directive, origin, otherSite, port)
			return caddy(name, "", first).command(address, other, dir)
		}}
	}
	nginxSites := func(name, limited, rest string) contender {
		return contender{name, func(address, origin, dir string) ([]string, error) {
			config := filepath.Join(dir, "nginx.conf")
			return []string{"nginx", "-p", dir, "-e", "stderr", "-c", config},
				os.WriteFile(config, fmt.Appendf(nil, nginxSites, address, origin, other, connectionLimit, limited, rest), 0o644)
		}}
	}
	return []contender{
		caddySites("Caddy, no cache", ""), caddySites("Caddy with xfetch", "xfetch"),
		nginxSites("nginx, max_conns for each site", "/", ""),
		// The best that nginx can do, for an operator who knows the capacity and which route will flood.
		nginxSites("nginx, max_conns for /search alone", "/search/", "location / { proxy_pass http://free; }"),
	}
}

// caddyNeighbours measures what healthy traffic loses to traffic beside it that is not.
// Every request is for a new URL, so a cache can help only by what it refuses.
func (r *rig) caddyNeighbours(ctx context.Context) error {
	hung := httptest.NewServer(http.HandlerFunc(hang))
	defer hung.Close()
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "server\tbeside a hung site: GETs\tPOSTs\tbeside long polls\tin a flood: capacity used\tthe light route\tthe cheap route")
	for _, c := range twoSites(hung.Listener.Addr().String()) {
		if *only != "" && *only != c.name {
			continue
		}
		if err := r.neighboursOn(ctx, c, table); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
	}
	return table.Flush()
}

func (r *rig) neighboursOn(ctx context.Context, c contender, table *tabwriter.Writer) error {
	over := make(chan struct{})
	origin := httptest.NewServer(neighbours{&pooledOrigin{pool: make(chan struct{}, workers), givesUp: over, seesHangups: true}})
	defer origin.Close()
	server, err := r.start(ctx, c, origin)
	if err != nil {
		return err
	}
	defer server.stop()
	defer close(over)
	transport := &http.Transport{MaxIdleConnsPerHost: 2 * floodRate}
	defer transport.CloseIdleConnections()
	stream := func(method, host, route string, rate int) traffic {
		client := &http.Client{Timeout: patience, Transport: sendAs{transport, method, host}}
		return traffic{&openLoad{url: server.url + route, client: client}, rate}
	}
	products := stream("GET", "", "/products", lightRate)

	hung := together(ctx, 0, *burst/2, products, stream("POST", "", "/orders", lightRate), stream("GET", otherSite, "/page", capacity))
	polls := together(ctx, 0, *burst/2, products, stream("GET", "", "/poll", pollRate))
	flood := together(ctx, settling, *burst, products, stream("GET", "", "/cheap", floodRate), stream("GET", "", "/search", floodRate))
	used := float64(flood[0].inPhase.Load()+flood[2].inPhase.Load()) / (float64(capacity) * burst.Seconds())
	fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%.0f%%\t%s\t%s\n", c.name, hung[0].share(), hung[1].share(), polls[0].share(), 100*used, flood[0].share(), flood[1].share())
	return ctx.Err()
}

type traffic struct {
	*openLoad
	rate int
}

// together runs several kinds of traffic at once, and returns what became of each after a lead-in.
func together(ctx context.Context, leadIn, length time.Duration, all ...traffic) []*phase {
	phases := make([]*phase, len(all))
	var group sync.WaitGroup
	for i, t := range all {
		group.Go(func() {
			t.send(ctx, t.rate, leadIn)
			phases[i] = t.send(ctx, t.rate, length)
			t.pending.Wait()
		})
	}
	group.Wait()
	return phases
}

func (p *phase) share() string {
	return fmt.Sprintf("%.0f%%", 100*float64(p.answered.Load())/float64(p.sent))
}

// sendAs gives each request a method and a Host.
type sendAs struct {
	base         http.RoundTripper
	method, host string
}

func (s sendAs) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Method, r.Host = s.method, s.host
	return s.base.RoundTrip(r)
}
