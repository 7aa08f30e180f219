//go:build unix

package soak_test

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/xfetch/xfetch/internal/testrig/soak"
)

const (
	requestsPerSecond = 300
	purgesPerSecond   = 3
	users             = 5

	// The first origin also has long polls, which it never answers and whose clients
	// give up. They must cost its pages nothing.
	pollsPerSecond = 30
	pollPatience   = time.Second
	pollPrefix     = "/events/"
)

// pace runs tasks at a steady rate until ctx ends, each on a goroutine of its own,
// so that a proxy that stalls does not slow the load. It returns how far behind it fell.
func pace(ctx context.Context, perSecond int, next func() (task func())) (lag time.Duration) {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	start := time.Now()
	for n := time.Duration(1); ctx.Err() == nil; n++ {
		tasks.Go(next())
		due := start.Add(n * time.Second / time.Duration(perSecond))
		time.Sleep(time.Until(due))
		lag = max(lag, time.Since(due))
	}
	return lag
}

// pick passes over a dead proxy, as a load balancer would, but not over a frozen one.
func (f *fleet) pick(random *rand.Rand) (int, *address) {
	for {
		n := random.IntN(len(f.proxies))
		if at := f.proxies[n].address.Load(); at != nil {
			return n, at
		}
	}
}

func (f *fleet) nextRequest(random *rand.Rand) func() {
	s := randomSection(random)
	path, language, cookie := s.randomPath(random), []string{"en", "fr", "ja"}[random.IntN(3)], ""
	if s.scope == "private" || random.IntN(2) == 0 {
		cookie = fmt.Sprint("user=", random.IntN(users))
	}
	r := soak.Request{Page: s.page(random.IntN(len(f.origins)), path, cookie, language)}
	r.From = f.journal.now()
	n, at := f.pick(random)
	r.Proxy = n
	return func() {
		header := http.Header{"Accept-Language": {language}}
		if cookie != "" {
			header.Set("Cookie", cookie)
		}
		if err := f.get(context.Background(), at, header, &r); err != nil {
			r.Failure = err.Error()
		}
		r.To = f.journal.now()
		f.journal.write(func(h *soak.History) { h.Requests = append(h.Requests, r) })
	}
}

func (f *fleet) get(ctx context.Context, at *address, header http.Header, r *soak.Request) error {
	// net/http quietly sends a GET again if its connection is dropped.
	var tries atomic.Int32
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { tries.Add(1) }})
	method, body := http.MethodGet, ""
	if sectionOf(r.Path).byBody {
		method, body = "QUERY", r.Language
		header.Del("Accept-Language")
		header.Set("Idempotency-Key", "1") // so that net/http treats a closed idle connection as it does for a GET
	}
	request, err := http.NewRequestWithContext(ctx, method, at.listen+r.Path, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Host, request.Header = hostOf(r.Origin), header
	resp, err := f.client.Do(request)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	sum := crc32.NewIEEE()
	_, err = io.Copy(sum, resp.Body)
	r.Version, _ = strconv.Atoi(resp.Header.Get(versionHeader)) // no version is numbered 0
	r.Checksum, r.CacheStatus = sum.Sum32(), resp.Header.Get("Cache-Status")
	switch {
	case resp.StatusCode != http.StatusOK:
		return fmt.Errorf("status %d", resp.StatusCode)
	case tries.Load() > 1:
		return cmp.Or(err, fmt.Errorf("sent %d times", tries.Load()))
	}
	return err
}

func (f *fleet) nextPoll(random *rand.Rand) func() {
	// They hold many goroutines, so they stay out of the two quarters whose levels are compared.
	if quarter := f.journal.now() / (*length / 4); quarter%2 == 1 {
		return func() {}
	}
	_, at := f.pick(random)
	r := soak.Request{Page: soak.Page{Path: fmt.Sprint(pollPrefix, random.Uint32())}}
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), pollPatience)
		defer cancel()
		_ = f.get(ctx, at, http.Header{}, &r) // it can only fail
	}
}

func (f *fleet) nextPurge(random *rand.Rand) func() {
	p := soak.Purge{Confined: random.IntN(2) == 0, Origin: random.IntN(len(f.origins))}
	form := url.Values{}
	switch n := random.IntN(200); {
	case n == 0:
		form.Set("all", "true")
	case n < 50:
		p.Tag = tagName(random.IntN(tagCount))
		form.Set("tag", p.Tag)
	default:
		p.Path = randomSection(random).randomPath(random)
		form.Set("url", p.Path)
	}
	switch {
	case p.Confined && p.Path != "":
		form.Set("url", "http://"+hostOf(p.Origin)+p.Path)
	case p.Confined:
		form.Set("host", hostOf(p.Origin))
	}
	for _, o := range f.origins {
		if !p.Confined || o.number == p.Origin {
			o.edit(p)
		}
	}
	p.From = f.journal.now()
	n, at := f.pick(random)
	p.Proxy = n
	return func() {
		if resp, err := f.client.PostForm(at.purge, form); err == nil {
			p.Reach = map[int]soak.Reach{http.StatusOK: soak.Fleet, http.StatusBadGateway: soak.OwnNode}[resp.StatusCode]
			_ = resp.Body.Close()
		}
		p.To = f.journal.now()
		f.journal.write(func(h *soak.History) { h.Purges = append(h.Purges, p) })
	}
}

// sample reads a proxy's metrics, if it is alive.
func (f *fleet) sample(n int) {
	m, err := f.proxies[n].metrics(f.client)
	if err != nil {
		return
	}
	s := soak.Sample{
		At: f.journal.now(), Proxy: n, Goroutines: int(m["go_goroutines"]), CacheBytes: int(m["xfetch_size_bytes"]),
		HeapBytes: int(m["go_memstats_next_gc_bytes"] * 100 / (100 + gcPercent)),
	}
	f.journal.write(func(h *soak.History) { h.Samples = append(h.Samples, s) })
}
