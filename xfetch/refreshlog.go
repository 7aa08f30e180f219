package xfetch

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/xfetch/xfetch/clock"
)

// logInterval keeps an outage from flooding the log.
const logInterval = 10 * time.Second

// refreshLog reports failed background loads, which no caller would see.
type refreshLog struct {
	logger *slog.Logger

	mu         sync.Mutex
	quietUntil clock.Instant
	suppressed int
}

func (l *refreshLog) report(err error, now clock.Instant) {
	l.mu.Lock()
	if now < l.quietUntil {
		l.suppressed++
		l.mu.Unlock()
		return
	}
	suppressed := l.suppressed
	l.quietUntil, l.suppressed = now.Add(logInterval), 0
	l.mu.Unlock()

	attrs := []slog.Attr{slog.String("error", describe(err)), slog.Int("suppressed", suppressed)}
	if p, ok := errors.AsType[*PanicError](err); ok {
		attrs = append(attrs, slog.String("stack", string(p.Stack)))
	}
	l.logger.LogAttrs(context.Background(), slog.LevelWarn, "xfetch: background refresh failed", attrs...)
}

// describe names the types in an error's chain, and quotes only messages that are
// fixed. A loader's own message may hold the key, in any encoding, and the key
// may be a token: *url.Error, for one, quotes the whole URL.
func describe(err error) string {
	var chain []string
	for link := err; link != nil; link = errors.Unwrap(link) {
		chain = append(chain, fmt.Sprintf("%T", link))
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		chain = append(chain, errno.Error())
	}
	for _, fixed := range []error{context.DeadlineExceeded, context.Canceled, ErrBackoff, errCycle} {
		if errors.Is(err, fixed) {
			chain = append(chain, fixed.Error())
		}
	}
	return strings.Join(chain, ": ")
}
