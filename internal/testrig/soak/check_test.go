package soak_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/xfetch/xfetch/internal/testrig/soak"
)

func seconds(n float64) time.Duration { return time.Duration(n * float64(time.Second)) }

func span(from, to float64) soak.Span { return soak.Span{From: seconds(from), To: seconds(to)} }

// story is a history of one version, made at 10 s to live for 60, and of one
// request for it, to proxy 0 at 30 s. It breaks no rule until it is edited.
type story struct {
	soak.History
	version soak.Version
	request soak.Request
}

type edit func(*story)

func rulesBrokenBy(edits []edit) (rules []soak.Rule) {
	page := soak.Page{Path: "/a", Language: "en"}
	s := story{
		History: soak.History{Length: seconds(100)},
		version: soak.Version{Span: span(10, 10.1), Page: page, Terms: soak.Terms{MaxAge: time.Minute}, Tag: "t", Checksum: 7},
		request: soak.Request{Span: span(30, 30.1), Page: page, Version: 1, Checksum: 7},
	}
	for at := range 100 {
		for proxy := range 2 {
			s.Samples = append(s.Samples, soak.Sample{At: seconds(float64(at)), Proxy: proxy, HeapBytes: 4 << 20, Goroutines: 30})
		}
	}
	for _, edit := range edits {
		edit(&s)
	}
	s.Versions, s.Requests = map[int]soak.Version{1: s.version}, []soak.Request{s.request}
	for _, v := range soak.Check(&s.History) {
		rules = append(rules, v.Rule)
	}
	return rules
}

type cases map[string][]edit

// expect checks that each of bad breaks the rule and no other, and that good break none.
func expect(t *testing.T, rule soak.Rule, bad, good cases) {
	t.Helper()
	for name, edits := range bad {
		assert.Equal(t, []soak.Rule{rule}, rulesBrokenBy(edits), name)
	}
	for name, edits := range good {
		assert.Empty(t, rulesBrokenBy(edits), name)
	}
}

func sentAt(at float64) edit { return func(s *story) { s.request.Span = span(at, at+0.1) } }

func outage(fault soak.Fault, proxy int, from, to float64) edit {
	return func(s *story) {
		s.Outages = append(s.Outages, soak.Outage{Span: span(from, to), Fault: fault, Proxy: proxy})
	}
}

// elsewhere moves the latest outage to another origin.
func elsewhere(s *story) { s.Outages[len(s.Outages)-1].Origin = 1 }

// purge purges everything, and takes 10 ms.
func purge(proxy int, at float64, reach soak.Reach) edit {
	return func(s *story) { s.Purges = []soak.Purge{{Span: span(at, at+0.01), Proxy: proxy, Reach: reach}} }
}

func TestWrongPage(t *testing.T) {
	expect(t, soak.WrongPage, cases{
		"another URL's":      {func(s *story) { s.version.Path = "/b" }},
		"another origin's":   {func(s *story) { s.version.Origin = 1 }},
		"another language's": {func(s *story) { s.version.Language = "fr" }},
		"another user's":     {func(s *story) { s.version.User, s.request.User = "1", "2" }},
		"a user's, to all":   {func(s *story) { s.version.User = "1" }},
		"all's, to a user":   {func(s *story) { s.request.User = "1" }},
		"nobody's":           {func(s *story) { s.request.Version = 0 }},
		"even in an outage":  {func(s *story) { s.version.Path = "/b" }, outage(soak.OriginFails, 0, 29, 31)},
	}, cases{"its own": nil})
}

func TestTornBody(t *testing.T) {
	expect(t, soak.TornBody, cases{"other bytes": {func(s *story) { s.request.Checksum++ }}}, nil)
}

func TestExpiredAnswer(t *testing.T) {
	personal := func(s *story) { s.version.User, s.request.User = "1", "1" }
	whileRevalidating := func(s *story) { s.version.StaleWhileRevalidate = seconds(5) }
	ifError := func(s *story) { s.version.StaleIfError = seconds(5) }
	slow := func(s *story) { s.version.To = seconds(75) }
	expect(t, soak.ExpiredAnswer, cases{
		"at max-age":                        {sentAt(70)},
		"after a freeze":                    {sentAt(71), outage(soak.ProxyFrozen, 0, 65, 71.05)},
		"in an outage, without leave":       {sentAt(71), outage(soak.OriginFails, 0, 65, 80)},
		"past stale-while-revalidate":       {sentAt(75), whileRevalidating},
		"past stale-if-error":               {sentAt(75), ifError, outage(soak.OriginFails, 0, 65, 80)},
		"stale-if-error with no error":      {sentAt(71), ifError},
		"stale-if-error for Redis's sake":   {sentAt(71), ifError, outage(soak.RedisKilled, 0, 65, 80)},
		"stale-if-error for another origin": {sentAt(71), ifError, outage(soak.OriginFails, 0, 65, 80), elsewhere},
		"stale-if-error after back-off":     {sentAt(73), ifError, outage(soak.OriginFails, 0, 65, 70.9)},
		"after a slow load":                 {sentAt(75), slow},
		"a user's page, reused":             {personal},
	}, cases{
		"just in time":                  {sentAt(69.999)},
		"within stale-while-revalidate": {sentAt(74.9), whileRevalidating},
		"within stale-if-error":         {sentAt(74.9), ifError, outage(soak.OriginHangs, 0, 65, 80)},
		"stale-if-error in back-off":    {sentAt(72), ifError, outage(soak.OriginFails, 0, 65, 70.9)},
		"during a slow load":            {sentAt(74), slow},
		"a user's page, made for them":  {personal, sentAt(9.99)},
	})
}

func TestPurgedAnswer(t *testing.T) {
	of := func(path, tag string) edit { return func(s *story) { s.Purges[0].Path, s.Purges[0].Tag = path, tag } }
	own, other, owed := purge(0, 20, soak.Fleet), purge(1, 20, soak.Fleet), purge(1, 20, soak.OwnNode)
	expect(t, soak.PurgedAnswer, cases{
		"by URL":                        {own, of("/a", "")},
		"on its site":                   {own, func(s *story) { s.Purges[0].Confined = true }},
		"by tag":                        {own, of("", "t")},
		"at once on the same proxy":     {own, sentAt(20.02)},
		"on the same, without Redis":    {purge(0, 20, soak.OwnNode), outage(soak.RedisKilled, 0, 15, 40)},
		"a load that was in flight":     {purge(0, 10.05, soak.Fleet)},
		"on another, a second later":    {other, sentAt(21.02)},
		"heard before Redis died":       {other, outage(soak.RedisKilled, 0, 22, 40)},
		"after a thaw":                  {other, outage(soak.ProxyFrozen, 0, 19, 26)},
		"after a restart":               {own, outage(soak.ProxyKilled, 0, 21, 25)},
		"though its sender died":        {other, outage(soak.ProxyKilled, 1, 20.5, 40)},
		"owed, and Redis is back":       {owed, outage(soak.RedisPaused, 0, 19, 25)},
		"while the origin is failing":   {other, outage(soak.OriginFails, 0, 15, 40)},
		"while a third proxy is frozen": {other, outage(soak.ProxyFrozen, 2, 15, 40)},
	}, cases{
		"another URL":               {own, of("/b", "")},
		"another site":              {own, func(s *story) { s.Purges[0].Confined, s.Purges[0].Origin = true, 1 }},
		"another tag":               {own, of("", "u")},
		"a later version":           {purge(0, 9.99, soak.Fleet)},
		"before the purge returned": {own, sentAt(20.005)},
		"the message is on its way": {other, sentAt(21)},
		"Redis died with it":        {other, outage(soak.RedisKilled, 0, 20.5, 40)},
		"a frozen proxy is behind":  {other, outage(soak.ProxyFrozen, 0, 19, 29)},
		"one outage after another":  {other, outage(soak.ProxyFrozen, 0, 23, 29), outage(soak.RedisPaused, 0, 19, 22)},
		"owed, and Redis is away":   {owed, outage(soak.RedisPaused, 0, 19, 28)},
		"owed by a frozen proxy":    {owed, outage(soak.ProxyFrozen, 1, 21, 40)},
		"owed by a proxy that died": {owed, outage(soak.ProxyKilled, 1, 21, 22)},
		"owed before a restart":     {purge(0, 20, soak.OwnNode), outage(soak.ProxyKilled, 0, 21, 22)},
	})
}

func TestFailedRequest(t *testing.T) {
	failed := func(s *story) { s.request.Failure = "status 502" }
	broken := func(at float64) edit {
		return func(s *story) { s.version.Broken, s.version.To = true, seconds(at) }
	}
	expect(t, soak.FailedRequest, cases{
		"on a body that broke off long ago": {failed, broken(28)},
		"in calm":                           {failed},
		"while Redis is dead":               {failed, outage(soak.RedisKilled, 0, 29, 31)},
		"while Redis is paused":             {failed, outage(soak.RedisPaused, 0, 29, 31)},
		"while another proxy is dead":       {failed, outage(soak.ProxyKilled, 1, 29, 31)},
		"while another is frozen":           {failed, outage(soak.ProxyFrozen, 1, 30.05, 31)},
		"while another origin hangs":        {failed, outage(soak.OriginHangs, 0, 29, 31), elsewhere},
		"queued at a frozen proxy":          {failed, outage(soak.ProxyFrozen, 0, 25, 30.05)},
		"just after an outage":              {failed, outage(soak.OriginFails, 0, 25, 29.999)},
	}, cases{
		"on a body that breaks off": {failed, broken(30.05)},
		"while the origin is out":   {failed, outage(soak.OriginDrops, 0, 30.05, 31)},
		"its proxy is killed":       {failed, outage(soak.ProxyKilled, 0, 30.05, 31)},
		"frozen half way":           {failed, outage(soak.ProxyFrozen, 0, 30.05, 37)},
	})
}

func TestDelayedRequest(t *testing.T) {
	slow := func(s *story) { s.request.To = seconds(34) }
	expect(t, soak.DelayedRequest, cases{
		"in calm":                    {slow},
		"while another origin hangs": {slow, outage(soak.OriginHangs, 0, 29, 35), elsewhere},
	}, cases{
		"while its origin hangs":        {slow, outage(soak.OriginHangs, 0, 29, 33)},
		"while another proxy is frozen": {slow, outage(soak.ProxyFrozen, 1, 29, 33)},
	})
}

func TestFailedPurge(t *testing.T) {
	lost := purge(0, 20, soak.Unanswered)
	expect(t, soak.FailedPurge,
		cases{"while Redis is dead": {lost, outage(soak.RedisKilled, 0, 19, 21)}},
		cases{"its proxy is killed": {lost, outage(soak.ProxyKilled, 0, 19, 21)}})
}

func TestGrowth(t *testing.T) {
	each := func(change func(s *soak.Sample, second int)) edit {
		return func(s *story) {
			for i := range s.Samples {
				if sample := &s.Samples[i]; sample.Proxy == 1 {
					change(sample, int(sample.At.Seconds()))
				}
			}
		}
	}
	leak := each(func(s *soak.Sample, second int) { s.HeapBytes += second * 25_000 })
	expect(t, soak.GrowingHeap, cases{
		"a steady leak":         {leak},
		"no samples":            {func(s *story) { s.Samples = nil }},
		"none late in the run":  {func(s *story) { s.Samples = s.Samples[:120] }},
		"every proxy restarted": {outage(soak.ProxyKilled, 0, 1, 2), outage(soak.ProxyKilled, 1, 3, 4)},
	}, cases{
		"warming up":       {each(func(s *soak.Sample, second int) { s.HeapBytes += min(second, 25) << 20 })},
		"stored responses": {leak, each(func(s *soak.Sample, second int) { s.CacheBytes += second * 25_000 })},
	})
	expect(t, soak.MoreGoroutines, cases{
		"one in four seconds": {each(func(s *soak.Sample, second int) { s.Goroutines += second / 4 })},
	}, cases{
		"a burst at the end": {each(func(s *soak.Sample, second int) { s.Goroutines += second / 92 * 700 })},
	})
}
