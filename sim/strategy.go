package sim

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/xfetch/xfetch/entry"
	"github.com/xfetch/xfetch/internal/core"
)

// Strategy is a way of handling expiry. All but Naive and XFetchPaper coalesce:
// the readers of a key in one instance share one load. Classic and Adaptive are the
// cache itself, and only they have its scheduler, which guards against overload.
type Strategy string

const (
	// Naive has every reader that misses load for itself.
	Naive Strategy = "naive"
	// Singleflight coalesces loads, and does nothing else.
	Singleflight Strategy = "singleflight"
	// Jitter shortens each TTL by up to a tenth.
	Jitter Strategy = "jitter"
	// SWR serves a value for up to one more TTL, while it loads in the background.
	SWR Strategy = "swr"
	// RefreshAhead refreshes on any read in a fixed window before expiry.
	RefreshAhead Strategy = "refresh-ahead"
	// KeepWarm refreshes on a timer, at 90% of the TTL, until a key has been idle for a TTL.
	KeepWarm Strategy = "keep-warm"
	// XFetchPaper is Classic without coalescing, and the reader waits for its refresh.
	XFetchPaper Strategy = "xfetch-paper"
	// Classic is the cache with xfetch.Classic.
	Classic Strategy = "classic"
	// Adaptive is the cache with its default options.
	Adaptive Strategy = "adaptive"
)

const (
	defaultWindow = 0.1
	jitterShare   = 0.1
)

// Strategies returns every strategy, from the simplest to the cache's default.
func Strategies() []Strategy {
	return []Strategy{Naive, Singleflight, Jitter, SWR, RefreshAhead, KeepWarm, XFetchPaper, Classic, Adaptive}
}

func (s Strategy) coalesces() bool { return s != Naive && s != XFetchPaper }
func (s Strategy) scheduled() bool { return s == Classic || s == Adaptive }
func (s Strategy) hasBeta() bool   { return s == XFetchPaper || s == Classic || s == Adaptive }

// Policy is a strategy with its setting.
type Policy struct {
	Strategy Strategy
	Beta     float64 // zero for a strategy that has none
	Window   float64 // the last share of a life, in which RefreshAhead refreshes, or at whose start KeepWarm does
	Idle     float64 // the TTLs without a read after which KeepWarm lets a key go

	// Stale is the StaleWhileRevalidate of SWR and Adaptive in a sweep.
	Stale time.Duration

	maxEntries int // replaces the workload's, unless it is zero
}

func newPolicy(s Strategy, beta, window float64) Policy {
	switch {
	case s.hasBeta():
		return Policy{Strategy: s, Beta: beta}
	case s == RefreshAhead:
		return Policy{Strategy: s, Window: window}
	}
	return Policy{Strategy: s}
}

// Label names the policy, as in "adaptive β=1" or "refresh-ahead 10%".
func (p Policy) Label() string {
	switch {
	case p.Strategy.hasBeta() && p.Stale > 0:
		return fmt.Sprintf("%s β=%g + swr", p.Strategy, p.Beta)
	case p.Strategy == KeepWarm && p.Idle > 0:
		return fmt.Sprintf("%s %.3g TTL", p.Strategy, p.Idle)
	case p.Strategy.hasBeta():
		return fmt.Sprintf("%s β=%g", p.Strategy, p.Beta)
	case p.Strategy == RefreshAhead:
		return fmt.Sprintf("%s %.4g%%", p.Strategy, 100*p.Window)
	}
	return string(p.Strategy)
}

func checkPolicies(policies []Policy) error {
	for _, p := range policies {
		switch {
		case !slices.Contains(Strategies(), p.Strategy):
			return fmt.Errorf("sim: unknown strategy %q: choose from %v", p.Strategy, Strategies())
		case p.Strategy.hasBeta() && (!(p.Beta > 0) || math.IsInf(p.Beta, 0)):
			return fmt.Errorf("sim: Beta must be positive and finite, not %v", p.Beta)
		case p.Strategy == RefreshAhead && !(p.Window > 0 && p.Window < 1):
			return fmt.Errorf("sim: Window must be between 0 and 1, not %v", p.Window)
		case !(p.Idle >= 0) || math.IsInf(p.Idle, 0):
			return fmt.Errorf("sim: an idle time must be positive and finite, not %v", p.Idle)
		}
	}
	return nil
}

// configure returns the engine's settings for the policy.
func (p Policy) configure(w *Workload) core.Config[key] {
	cfg := core.Config[key]{TTL: w.TTL, Mode: entry.Never, Beta: p.Beta, StaleIfError: w.StaleIfError}
	cfg.MaxEntries, cfg.StaleWhileRevalidate = w.Recording.shareOf(cmp.Or(p.maxEntries, w.MaxEntries)), p.Stale
	if r := w.Recording; r != nil {
		cfg.Jitter, cfg.StaleWhileRevalidate = r.jitter, cmp.Or(p.Stale, r.stale)
	}
	switch p.Strategy {
	case Jitter:
		cfg.Jitter = jitterShare
	case SWR:
		cfg.StaleWhileRevalidate = cmp.Or(p.Stale, w.TTL)
	case RefreshAhead:
		cfg.Mode, cfg.Beta = entry.Window, p.Window
	case XFetchPaper, Classic:
		cfg.Mode = entry.Classic
	case Adaptive:
		cfg.Mode = entry.Adaptive
	}
	return cfg
}
