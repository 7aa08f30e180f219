package core

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/xfetch/xfetch/clock"
)

const (
	// outageFailures in a row, over all of its keys, mean that a class is down.
	outageFailures = 32
	// maxTokens is a burst of retries.
	maxTokens = 16
	// tokensPerSecond finds out within half a second that the origin is back.
	tokensPerSecond = 2
	// tokensPerFirstFailure lets retries grow with the cache's usual traffic to the origin.
	tokensPerFirstFailure = 0.5
	// tokensPerRecovery keeps retries going while some of them succeed.
	tokensPerRecovery = 4
)

// retryBudget limits the retries of many keys together. With only a back-off for each
// key, an outage over 2,000 keys would get 2,000 calls a second.
//
// A key that has not failed never asks it, so failing keys cannot shut others out.
// Its lock is taken under a shard's.
type retryBudget struct {
	name           uint64
	failedAt       atomic.Int64
	failuresInARow atomic.Int32 // over all its keys

	mu        sync.Mutex
	spent     float64 // tokens
	refilled  clock.Instant
	freeUntil clock.Instant // a key has recovered, and no retry has failed since
}

func (b *retryBudget) down() bool { return b.failuresInARow.Load() >= outageFailures }

func (b *retryBudget) allow(f *failure, ttl time.Duration, now clock.Instant) bool {
	waited := now.Sub(f.last)
	// Such a key's pauses grow with its outage, so its retries stay few.
	patient := waited >= now.Sub(f.first)/3
	if waited >= ttl || !b.down() && (f.inARow <= freeFailures || patient) {
		return true
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	if now < b.freeUntil {
		return true
	}
	if now > b.refilled {
		b.spent, b.refilled = max(0, b.spent-now.Sub(b.refilled).Seconds()*tokensPerSecond), now
	}
	// Half is kept from the keys that are read most, or they would take every token.
	available := float64(maxTokens)
	if !patient {
		available /= 2
	}
	if b.spent+1 > available {
		return false
	}
	b.spent++
	return true
}

func (b *retryBudget) noteFailure(f *failure, towardsOutage bool) {
	if towardsOutage && !b.down() {
		b.failuresInARow.Add(1)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if f.inARow == 1 {
		b.spent = max(0, b.spent-tokensPerFirstFailure)
	} else {
		b.freeUntil = 0
	}
}

func (b *retryBudget) noteAnswer(recovered bool, now clock.Instant) {
	endsOutage := b.down()
	if b.failuresInARow.Load() != 0 {
		b.failuresInARow.Store(0)
	}
	if recovered || endsOutage {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.spent, b.freeUntil = max(0, b.spent-tokensPerRecovery), now.Add(2*maxBackoff)
	}
}
