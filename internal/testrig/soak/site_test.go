//go:build unix

package soak_test

import (
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/xfetch/xfetch/internal/testrig/soak"
)

const tagCount = 12

// section is the pages under one folder of the origin.
type section struct {
	name     string
	share    int // of requests, in percent
	pages    int
	maxBytes int
	delay    time.Duration // beyond the origin's usual
	terms    soak.Terms
	scope    string // public, private, or empty
	personal bool   // a client with a cookie gets a page of its own
	varies   bool   // by language
	byBody   bool   // it is read with QUERY, whose body is the language
}

var sections = []section{
	{name: "hot", share: 20, pages: 8, maxBytes: 100 << 10, scope: "public", terms: soak.Terms{MaxAge: 2 * time.Second}},
	// These are nearly always being loaded, so every fault meets loads in flight.
	{name: "slow", share: 10, pages: 6, maxBytes: 16 << 10, delay: 700 * time.Millisecond, scope: "public", terms: soak.Terms{MaxAge: time.Second}},
	// These hardly ever repeat, so they force evictions, and show whatever is kept for each key.
	{name: "cold", share: 10, pages: 1 << 30, maxBytes: 16 << 10, scope: "public", terms: soak.Terms{MaxAge: 10 * time.Second}},
	// These outlive any outage, so only a purge removes them.
	{name: "lasting", share: 20, pages: 40, maxBytes: 16 << 10, scope: "public", terms: soak.Terms{MaxAge: 2 * time.Minute}},
	{name: "searched", share: 5, pages: 3, maxBytes: 4 << 10, scope: "public", byBody: true, terms: soak.Terms{MaxAge: 3 * time.Second}},
	{name: "translated", share: 5, pages: 6, maxBytes: 4 << 10, scope: "public", varies: true, terms: soak.Terms{MaxAge: 5 * time.Second}},
	{name: "revalidated", share: 5, pages: 10, maxBytes: 4 << 10, scope: "public", terms: soak.Terms{MaxAge: time.Second, StaleWhileRevalidate: 2 * time.Second}},
	{name: "shielded", share: 10, pages: 10, maxBytes: 4 << 10, scope: "public", terms: soak.Terms{MaxAge: time.Second, StaleIfError: 5 * time.Second}},
	{name: "account", share: 5, pages: 2, maxBytes: 4 << 10, scope: "private", personal: true, terms: soak.Terms{MaxAge: time.Minute}},
	// A careless origin, which does not mark a user's page as private.
	{name: "home", share: 10, pages: 2, maxBytes: 4 << 10, personal: true, terms: soak.Terms{MaxAge: 3 * time.Second}},
}

func randomSection(random *rand.Rand) section {
	n := random.IntN(100)
	for _, s := range sections {
		if n -= s.share; n < 0 {
			return s
		}
	}
	panic("the shares do not add up to 100")
}

func sectionOf(path string) section {
	for _, s := range sections {
		if strings.HasPrefix(path, "/"+s.name+"/") {
			return s
		}
	}
	return section{maxBytes: 1}
}

func (s section) randomPath(random *rand.Rand) string {
	return fmt.Sprintf("/%s/%d", s.name, random.IntN(s.pages))
}

// page leaves out what makes no difference in this section.
func (s section) page(origin int, path, user, language string) soak.Page {
	p := soak.Page{Origin: origin, Path: path}
	if s.personal {
		p.User = user
	}
	if s.varies || s.byBody {
		p.Language = language
	}
	return p
}

func (s section) cacheControl() string {
	text := fmt.Sprintf("max-age=%.0f", s.terms.MaxAge.Seconds())
	if s.scope != "" {
		text += ", " + s.scope
	}
	if d := s.terms.StaleWhileRevalidate; d > 0 {
		text += fmt.Sprintf(", stale-while-revalidate=%.0f", d.Seconds())
	}
	if d := s.terms.StaleIfError; d > 0 {
		text += fmt.Sprintf(", stale-if-error=%.0f", d.Seconds())
	}
	return text
}

// body repeats a line that no other page or edition has, so that any mixture of two shows.
func (s section) body(p soak.Page, edition int) []byte {
	line := fmt.Sprintf("%+v edition %d\n", p, edition)
	size := int(crc32.ChecksumIEEE([]byte(line)) % uint32(s.maxBytes))
	return []byte(strings.Repeat(line, 2+size/len(line)))
}

func tagOf(path string) string { return tagName(int(crc32.ChecksumIEEE([]byte(path)) % tagCount)) }

func tagName(n int) string { return fmt.Sprint("group-", n) }
