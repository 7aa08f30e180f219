package soak

import (
	"fmt"
	"slices"
	"time"
)

// The allowances. Apart from these, every comparison is exact.
const (
	// delivery is for a message to reach a running proxy, on a busy machine.
	delivery = time.Second
	// backOff is the longest that a proxy leaves a failing origin alone.
	backOff = time.Second
	// recovery is for a proxy to use Redis again. It tries twice a second.
	recovery = 2 * time.Second
	// slowest is for a request to sit through two loads of the slowest page, and make its own.
	slowest = 3 * time.Second
)

// Rule is what a history may break.
type Rule string

const (
	WrongPage      Rule = "wrong page"
	TornBody       Rule = "torn body"
	PurgedAnswer   Rule = "purged answer"
	ExpiredAnswer  Rule = "expired answer"
	FailedRequest  Rule = "failed request"
	DelayedRequest Rule = "delayed request"
	FailedPurge    Rule = "failed purge"
	Stampede       Rule = "stampede"
	NeedlessLoads  Rule = "needless loads"
	GrowingHeap    Rule = "growing heap"
	MoreGoroutines Rule = "more goroutines"
)

// Violation is one breach of a rule.
type Violation struct {
	Rule   Rule
	Detail string
}

func violation(rule Rule, format string, args ...any) *Violation {
	return &Violation{rule, fmt.Sprintf(format, args...)}
}

// Check returns every violation in a history, at most one for each request.
func Check(h *History) []Violation {
	var all []Violation
	for _, r := range h.Requests {
		if v := h.checkRequest(r); v != nil {
			all = append(all, *violation(v.Rule, "%s: %+v", v.Detail, r))
		}
	}
	for _, p := range h.Purges {
		if p.Reach == Unanswered && !h.during(p.Span, func(o Outage) bool { return o.kills(p.Proxy) }) {
			all = append(all, *violation(FailedPurge, "%+v", p))
		}
	}
	return slices.Concat(all, h.checkOrigin(), h.checkGrowth())
}

func (h *History) checkRequest(r Request) *Violation {
	if r.Failure != "" {
		if h.mayFail(r) {
			return nil
		}
		return violation(FailedRequest, "its origin and its proxy were up")
	}
	v, known := h.Versions[r.Version]
	switch {
	case !known:
		return violation(WrongPage, "the origin made no such version")
	case v.Page != r.Page:
		return violation(WrongPage, "it was made for %+v", v.Page)
	case v.Checksum != r.Checksum:
		return violation(TornBody, "the origin's checksum was %d", v.Checksum)
	case !h.mayReuse(v, r):
		return violation(ExpiredAnswer, "it was %v old, under %+v, and made in %+v", r.From-v.From, v.Terms, v.Span)
	}
	if p, purged := h.purgeOf(v, r); purged {
		return violation(PurgedAnswer, "it was begun at %v, before %+v", v.From, p)
	}
	if took := r.To - r.From; took > slowest && !h.mayLag(r) {
		return violation(DelayedRequest, "it took %v, and nothing that it needs was out", took)
	}
	return nil
}

// mayLag excuses a slow request for any outage but that of another origin. Another proxy
// may hold the page's lock.
func (h *History) mayLag(r Request) bool {
	return h.during(Span{r.From - aftermath, r.To}, func(o Outage) bool { return !o.ofOrigin() || o.ails(r.Origin) })
}

// mayFail excuses a request that was under way while its origin was out or its
// proxy was killed, or that its proxy was frozen in the middle of, since
// --origin-timeout runs on. It also excuses one that shared a body while it arrived, if
// the origin broke that off. Nothing is allowed for a fault of Redis, another
// proxy or another origin, nor for back-off after an outage.
func (h *History) mayFail(r Request) bool {
	if v := h.Versions[r.Version]; v.Broken && v.Page == r.Page && r.From < v.To+delivery {
		return true
	}
	return h.during(r.Span, func(o Outage) bool {
		return o.ails(r.Origin) || o.kills(r.Proxy) || o.freezes(r.Proxy) && r.From < o.From+delivery
	})
}

// mayReuse reports whether v was young enough when r was sent.
func (h *History) mayReuse(v Version, r Request) bool {
	age := r.From - v.From
	switch {
	case v.User != "":
		return age <= 0
	case age < v.MaxAge+v.StaleWhileRevalidate:
		return true
	case r.From < v.To:
		return true // it shared a load that took longer than its result lives
	}
	// A freeze counts as a failure, because loads time out in it.
	lately := Span{r.From - backOff - delivery, r.To}
	return age < v.MaxAge+v.StaleIfError &&
		h.during(lately, func(o Outage) bool { return o.ails(r.Origin) || o.freezes(r.Proxy) })
}
