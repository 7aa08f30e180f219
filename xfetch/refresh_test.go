package xfetch_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/xfetch"
)

// Promise 3.
func TestALiveReadNeverWaitsOrFails(t *testing.T) {
	inBubble(t, "through a refresh that hangs, fails and backs off", func(t *testing.T) {
		r := newRig(t, textOptions{})
		r.fill("k", textResult{Value: "v1"})
		elapse(lastMoment)
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		for range 3 {
			r.getWith(ended, "k").got("v1")
			r.get("k").got("v1")
			r.next().fails(errDown)
			r.requireNoLoad()
		}
		r.get("k").got("v1")
		r.requireNoLoad()
	})

	inBubble(t, "with no slot, the refresh is skipped", func(t *testing.T) {
		r := newRig(t, textOptions{MaxConcurrentLoads: 1})
		r.fill("k", textResult{Value: "v1"})
		elapse(lastMoment)
		r.get("other")
		r.get("k").got("v1")
		r.next().returns("v")
		r.requireNoLoad()
		r.get("k").got("v1")
		assert.Equal(t, "k", r.next().key)
	})
}

func TestRefreshesAreLimitedByDefaultAndMissesAreNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, textOptions{})
		for i := range 300 {
			r.fill(fmt.Sprint(i), textResult{Value: "v"})
		}
		elapse(lastMoment)
		for i := range 300 {
			r.get(fmt.Sprint(i)).got("v")
		}
		assert.Len(t, r.begun, 256)
		for i := range 300 {
			r.get(fmt.Sprint("missing", i))
		}
		assert.Len(t, r.begun, 556)
	})
}

func taking(d time.Duration) func(context.Context, string) (string, error) {
	return func(ctx context.Context, key string) (string, error) {
		select {
		case <-time.After(d):
			return key, nil
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
}

// readSteadily has one caller read, with a pause after each read.
func readSteadily(pause, duration time.Duration, read func()) {
	for end := time.Now().Add(duration); time.Now().Before(end); time.Sleep(pause) {
		read()
	}
}

func TestEarlyRefresh(t *testing.T) {
	const life = 100 * time.Millisecond
	run := func(t *testing.T, rule xfetch.Refresh) xfetch.Stats {
		c := open(t, textOptions{TTL: life, Refresh: rule, Load: taking(200 * time.Microsecond)})
		readSteadily(4*time.Microsecond, 5*life, func() { _, _ = c.Get(t.Context(), "k") })
		return c.Stats()
	}
	for name, rule := range map[string]xfetch.Refresh{"Adaptive": xfetch.Adaptive, "Classic": xfetch.Classic} {
		inBubble(t, name+" spares readers the wait, though loads take 0.2 ms", func(t *testing.T) {
			stats := run(t, rule)
			assert.EqualValues(t, 1, stats.Waits)
			assert.InDelta(t, 5, stats.EarlyRefreshes, 1)
		})
	}
	inBubble(t, "Never does not", func(t *testing.T) {
		stats := run(t, xfetch.Never)
		assert.EqualValues(t, 5, stats.Waits)
		assert.Zero(t, stats.EarlyRefreshes)
	})
}

func TestOneSlowLoadStartsNoRunOfRefreshes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var loads atomic.Int64
		c := open(t, textOptions{TTL: 2 * time.Second, Load: func(ctx context.Context, key string) (string, error) {
			if loads.Add(1) == 1 {
				return taking(5*time.Second)(ctx, key)
			}
			return taking(10*time.Millisecond)(ctx, key)
		}})
		readSteadily(time.Millisecond, 15*time.Second, func() { _, _ = c.Get(t.Context(), "k") })
		assert.LessOrEqual(t, loads.Load(), int64(11), "one for each half of a life at most")
	})
}

func TestTheSameExpiryAgainIsTriedOnlyAFewTimes(t *testing.T) {
	for name, rule := range map[string]xfetch.Refresh{"Adaptive": xfetch.Adaptive, "Classic": xfetch.Classic} {
		inBubble(t, name, func(t *testing.T) {
			c := open(t, textOptions{Refresh: rule, Beta: 5})
			expires := time.Now().Add(10 * time.Second)
			sameToken := func(ctx context.Context, key string, _ *string) (textResult, error) {
				_, err := taking(20*time.Millisecond)(ctx, key)
				return textResult{Value: "token", Expires: expires}, err
			}
			readSteadily(time.Millisecond, 10*time.Second, func() { _, _, _ = c.Fetch(t.Context(), "k", sameToken) })
			assert.InDelta(t, 2, c.Stats().EarlyRefreshes, 1)
		})
	}
}

// A new token is used every other second, for a while, and is not worth loading twice.
func TestRefreshesThatCannotExtendAValueStop(t *testing.T) {
	const tokens, gap, life = 1800, 2 * time.Second, time.Minute
	for name, c := range map[string]struct {
		pause, stay time.Duration
		revoked     bool // a second load finds nothing
	}{
		"used for half of its life":        {pause: 3 * time.Second, stay: life / 2},
		"used to the end":                  {pause: 3 * time.Second, stay: life},
		"used within the lead":             {pause: 500 * time.Millisecond, stay: life},
		"not found when it is asked again": {pause: 3 * time.Second, stay: life, revoked: true},
	} {
		inBubble(t, name, func(t *testing.T) {
			start := time.Now()
			expiry := func(token string) time.Time {
				n, _ := strconv.Atoi(token)
				return start.Add(time.Duration(n)*gap + life)
			}
			cache := open(t, textOptions{
				TTL: 5 * life, Expires: func(token, _ string) time.Time { return expiry(token) },
				Load: func(ctx context.Context, token string) (string, error) {
					if c.revoked && time.Until(expiry(token)) < life/2 {
						return "", xfetch.ErrNotFound
					}
					return taking(300*time.Millisecond)(ctx, token)
				},
			})
			var users sync.WaitGroup
			for n := range tokens {
				users.Go(func() {
					readSteadily(c.pause, c.stay-500*time.Millisecond, func() { _, _ = cache.Get(t.Context(), strconv.Itoa(n)) })
				})
				time.Sleep(gap)
			}
			users.Wait()
			assert.LessOrEqual(t, cache.Stats().Loads, uint64(1.05*tokens))
		})
	}
}

func TestFailedRefreshesAreLoggedSparinglyAndWithoutKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const key = "s3cret token"
		var log bytes.Buffer
		r := newRig(t, textOptions{StaleWhileRevalidate: time.Hour, Logger: slog.New(slog.NewTextHandler(&log, nil))})
		r.get(key)
		r.next().fails(errDown)
		require.Empty(t, log.String(), "a caller got that error")

		r.fill(key, textResult{Value: "v"})
		elapse(ttl)
		for range 10 {
			r.get(key).got("v")
			r.next().fails(&url.Error{Op: "Get", URL: "/?key=" + url.QueryEscape(key), Err: syscall.ECONNREFUSED})
			elapse(time.Second)
		}
		r.get(key).got("v")
		r.next().fails(errDown)
		elapse(time.Second)
		r.get(key).got("v")
		r.next().does(func() (textResult, error) { panic(key) })

		lines := strings.Split(strings.TrimSpace(log.String()), "\n")
		require.Len(t, lines, 3)
		assert.Contains(t, lines[0], "*url.Error")
		assert.Contains(t, lines[0], syscall.ECONNREFUSED.Error())
		assert.Contains(t, lines[1], "suppressed=9")
		assert.Contains(t, lines[2], "refresh_test.go")
		assert.NotContains(t, log.String(), "s3cret")
	})
}
