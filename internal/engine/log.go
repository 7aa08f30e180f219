package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"syscall"

	"github.com/xfetch/xfetch/internal/core"
	"github.com/xfetch/xfetch/internal/sched"
)

// logUnseen reports a failure that no caller got: it came in the background, after
// its callers had left, or while a stale value stood in for it. Panics have a
// message of their own, so that the errors of an outage cannot crowd them out.
func (e *Engine[K, V]) logUnseen(err error) {
	if p, ok := errors.AsType[*PanicError](err); ok {
		e.Log.Warn("xfetch: a loader panicked, and no caller saw it", slog.String("error", describe(err)), slog.String("stack", string(p.Stack)))
	} else {
		e.Log.Warn("xfetch: a load failed, and no caller saw it", slog.String("error", describe(err)))
	}
}

func (e *Engine[K, V]) logCongestion(which sched.Congestion, congested bool) {
	var names []any
	if which.Origin != "" {
		names = append(names, slog.String("origin", which.Origin))
	}
	if which.Class != "" {
		names = append(names, slog.String("class", which.Class))
	}
	if congested {
		e.Logger.Warn("xfetch: the origin is congested, so loads are limited", names...)
	} else {
		e.Logger.Info("xfetch: the origin is no longer congested", names...)
	}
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
	for _, fixed := range []error{context.DeadlineExceeded, context.Canceled, core.ErrBackoff, errCycle} {
		if errors.Is(err, fixed) {
			chain = append(chain, fixed.Error())
		}
	}
	return strings.Join(chain, ": ")
}
