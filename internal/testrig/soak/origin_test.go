//go:build unix

package soak_test

import (
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/xfetch/xfetch/internal/testrig/soak"
)

const versionHeader = "X-Version"

// origin numbers each of its answers, and writes it down.
type origin struct {
	journal *journal
	number  int
	url     string

	mu     sync.Mutex
	edits  map[string]int // by path, by tag, and under "" for the whole site
	fault  soak.Fault
	mended chan struct{}
}

func hostOf(origin int) string { return fmt.Sprintf("shop%d.example", origin) }

// edit changes the pages that a purge is about to name.
func (o *origin) edit(p soak.Purge) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.edits[p.Path+p.Tag]++
}

func (o *origin) suffer(fault soak.Fault) (mend func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.fault, o.mended = fault, make(chan struct{})
	return func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.fault = ""
		close(o.mended)
	}
}

func (o *origin) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	path := r.URL.Path
	if strings.HasPrefix(path, pollPrefix) {
		<-r.Context().Done()
		return
	}
	s, language := sectionOf(path), r.Header.Get("Accept-Language")
	if s.byBody {
		body, _ := io.ReadAll(r.Body) // a short one makes a page that nobody asked for
		language = string(body)
	}
	v := soak.Version{Page: s.page(o.number, path, r.Header.Get("Cookie"), language), Terms: s.terms, Tag: tagOf(path)}
	v.From = o.journal.now()
	o.mu.Lock()
	edition, fault, mended := o.edits[path]+o.edits[v.Tag]+o.edits[""], o.fault, o.mended
	o.mu.Unlock()

	switch fault {
	case soak.OriginFails:
		http.Error(w, "out of order", http.StatusServiceUnavailable)
		return
	case soak.OriginDrops:
		panic(http.ErrAbortHandler)
	case soak.OriginHangs:
		<-mended // and then sends the edition that it had read, which may have been purged since
	}
	// Long enough for requests and purges to meet a load in flight.
	time.Sleep(s.delay + 5*time.Millisecond + rand.N(60*time.Millisecond))

	body := s.body(v.Page, edition)
	v.Checksum, v.To, v.Broken = crc32.ChecksumIEEE(body), o.journal.now(), fault == soak.OriginBreaks
	h, etag := w.Header(), fmt.Sprintf(`"%08x"`, v.Checksum)
	h.Set(versionHeader, strconv.Itoa(o.journal.addVersion(v)))
	h.Set("Cache-Control", s.cacheControl())
	h.Set("Cache-Tag", v.Tag)
	h.Set("Etag", etag)
	if s.varies {
		h.Set("Vary", "Accept-Language")
	}
	switch {
	case v.Broken:
		// With no Content-Length, only the missing last chunk tells.
		_, _ = w.Write(body[:len(body)/2])
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	case r.Header.Get("If-None-Match") == etag:
		w.WriteHeader(http.StatusNotModified)
	default:
		_, _ = w.Write(body)
	}
}
