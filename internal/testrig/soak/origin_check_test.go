package soak_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/xfetch/xfetch/internal/testrig/soak"
)

func TestTheOriginsLoad(t *testing.T) {
	// The origin makes 30 lasting pages, one a second. Redis is out from 40 s to 45 s.
	const pages = 30
	for name, c := range map[string]struct {
		fault   soak.Fault
		apart   float64 // the seconds between reloads, from 45 s on
		reloads int
		purged  bool
		want    []soak.Rule
	}{
		"nothing is reloaded":          {fault: soak.RedisRestarted},
		"all at once":                  {fault: soak.RedisKilled, reloads: pages, want: []soak.Rule{soak.Stampede}},
		"level, after a loss":          {fault: soak.RedisKilled, reloads: pages, apart: 0.1},
		"level, with no loss":          {fault: soak.LinksDropped, reloads: pages, apart: 0.1, want: []soak.Rule{soak.NeedlessLoads}},
		"level, after a purge":         {fault: soak.LinksDropped, reloads: pages, apart: 0.1, purged: true},
		"level, but once on each node": {fault: soak.RedisKilled, reloads: 2 * pages, apart: 0.1, want: []soak.Rule{soak.NeedlessLoads}},
	} {
		var rules []soak.Rule
		h := soak.History{Versions: map[int]soak.Version{}, Outages: []soak.Outage{{Span: span(40, 45), Fault: c.fault}}}
		answer := func(at float64, path string, maxAge time.Duration) {
			h.Versions[len(h.Versions)+1] = soak.Version{Span: span(at, at), Page: soak.Page{Path: path}, Terms: soak.Terms{MaxAge: maxAge}}
		}
		for i := range 1000 {
			answer(float64(i)/15, "/brief", time.Second)
		}
		for i := range pages {
			answer(float64(i), fmt.Sprint(i), time.Hour)
		}
		for i := range c.reloads {
			answer(45+float64(i)*c.apart, fmt.Sprint(i%pages), time.Hour)
		}
		if c.purged {
			h.Purges = []soak.Purge{{Span: span(42, 42), Reach: soak.OwnNode}}
		}
		for _, v := range soak.Check(&h) {
			if v.Rule == soak.Stampede || v.Rule == soak.NeedlessLoads {
				rules = append(rules, v.Rule)
			}
		}
		assert.Equal(t, c.want, rules, name)
	}
}

func TestAPageThatRedisNeverHad(t *testing.T) {
	// Proxy 0 loads a lasting page. Redis is out from 40 s to 45 s, and the page is loaded again at 48 s.
	for name, c := range map[string]struct {
		loadedAt    float64
		reloadedBy  int
		wantReloads int
	}{
		"another proxy needs its own": {loadedAt: 42, reloadedBy: 1},
		"the same proxy does not":     {loadedAt: 42, reloadedBy: 0, wantReloads: 1},
		"nor does any, if Redis had":  {loadedAt: 30, reloadedBy: 1, wantReloads: 1},
	} {
		page, terms := soak.Page{Path: "/lasting"}, soak.Terms{MaxAge: time.Hour}
		h := soak.History{
			Outages: []soak.Outage{{Span: span(40, 45), Fault: soak.LinksDropped}},
			Versions: map[int]soak.Version{
				1: {Span: span(c.loadedAt, c.loadedAt), Page: page, Terms: terms},
				2: {Span: span(48, 48), Page: page, Terms: terms},
			},
			Requests: []soak.Request{{Version: 1}, {Version: 2, Proxy: c.reloadedBy}, {Version: 2, Proxy: 2}},
		}
		_, recoveries := h.Recoveries()
		assert.Equal(t, c.wantReloads, recoveries[0].Reloads, name)
	}
}
