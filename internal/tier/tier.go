// Package tier is the contract between a cache and a tier that a fleet shares.
// It speaks of hashes and bytes, so that the cache needs no Redis code and the
// tier no type parameters.
package tier

import (
	"context"
	"crypto/sha256"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/xfetch/xfetch/internal/codec"
)

// ErrUnreachable is documented where package xfetch exports it.
var ErrUnreachable = errors.New("xfetch: the invalidation took effect on this node, but has not reached the shared tier")

// Name is all that a tier sees of a key.
type Name [sha256.Size]byte

// NameOf hashes a key's encoding. The value's type plays no part, so that an
// invalidation reaches nodes that run another version of it.
func NameOf[K comparable](keys *codec.Format[K], key K) (Name, error) {
	data, err := keys.AppendUnverified(make([]byte, 0, 64), &key)
	return sha256.Sum256(data), err
}

// Version tells one stored value of a key from the next. Zero is none.
type Version = uint32

// Secret is random bytes that some nodes share for a while.
type Secret = [32]byte

// Tier is something that caches can join.
type Tier interface {
	Join(Member) (Session, error)
}

// Member is what a tier needs of one cache.
type Member struct {
	Fingerprint       uint64 // values are exchanged only between members with the same one
	FormerFingerprint uint64 // under which an earlier release may have stored values of the same types
	Naming            uint64 // members with the same one give a key the same name
	Logger            *slog.Logger
	Counts            *Counts
	Backoff           func(failures int) time.Duration // the pause after so many failed loads in a row
	Invalidate        func(Invalidation)               // applies another node's invalidation to memory
	Recheck           func(Gap)                        // follows a time in which the node could not hear; it must not block
	Unusable          func(error)                      // counts and logs an entry that cannot be shared
}

// Invalidation is one Delete, DeleteTag or Clear.
type Invalidation struct {
	Scope Scope
	Name  Name     // with OneKey
	Tags  []string // with SomeTags; the tier may keep them
	Soon  bool     // with SomeTags: do not wait for the tier, and give another call a moment to join
}

// AnyTag is deleted with every other tag, so a tier sends no message for it. It is a stored format.
const AnyTag = "xfetch:not-found"

// Scope is what an invalidation removes.
type Scope uint8

// The scopes of Delete, DeleteTag and Clear.
const (
	OneKey Scope = iota
	SomeTags
	AllKeys
)

// Gap is what is known about a time in which a node heard no invalidations. Those that
// the tier still had have been applied since.
type Gap struct {
	Incomplete bool // there may have been others
	DataLost   bool // the tier has lost values, so one that it lacks may well be valid
}

// Copy is a value that the cache holds.
type Copy struct {
	Name    Name
	Version Version // zero asks for the tier's value, whatever it is
	Tags    []string
}

// Session is one cache's use of a tier. It is safe for concurrent use. Every
// call is bounded in time, and only invalidations report the tier's faults. Except in
// Begin, a context is given only for its values, which the session may keep.
type Session interface {
	// Begin starts an exchange for a load that has until deadline. It ends with
	// End, or with ctx.
	Begin(ctx context.Context, deadline time.Time, wants []Want) Exchange
	// Read compares copies with what the tier has, and takes no locks. Each answer is
	// Current, Found or Absent, or else LoadLocally if the tier cannot be asked now.
	Read(ctx context.Context, copies []Copy) []Answer
	// Invalidate calls local, which applies inv to the cache, and then tells the tier.
	// From the call of local on, no exchange finds what was invalidated.
	Invalidate(ctx context.Context, inv Invalidation, local func()) error
	// Set is an Invalidate of one key that also stores a value, if its Kind is Share.
	Set(ctx context.Context, name Name, value Result, local func(Version)) error
	// AgreeOnSecret returns the first offer that a node has made in the last minute, or
	// this one if the tier cannot be asked.
	AgreeOnSecret(ctx context.Context, offer Secret) Secret
	Health() Health
	// Close frees the session's locks, and reports invalidations that are now lost.
	Close() error
}

// Exchange settles who loads some keys. One goroutine uses it.
type Exchange interface {
	// Next returns answers for at least one undecided key, or none if all are
	// decided or the load's context has ended. It calls idle before it waits for
	// another node. Settle each Granted key before calling Next again: a node that
	// waits while it holds locks could deadlock with another.
	Next(idle func()) []Answer
	// Settle frees the locks of Granted keys, and sets each result's Stored and
	// Superseded. It must also be given the result of a Reload that got no lock.
	Settle([]Result)
	// End frees any locks that are left, as those of a failed load.
	End()
}

// Want is a key that the cache is about to load.
type Want struct {
	Name      Name
	Have      Version   // the cache's copy, which is of no use to it
	BornAfter time.Time // if not zero, nor is any value loaded before this
	Stale     bool      // an expired value is of use, if its Grace has not ended
	Reload    bool      // load whatever the tier has, and replace it on every node
}

// Verdict is what to do about a key.
type Verdict uint8

const (
	// LoadLocally is to load without the tier, and keep the result on this node.
	LoadLocally Verdict = iota
	// Found is to take another node's value.
	Found
	// Granted is to load for the fleet, and then to call Settle.
	Granted
	// BackOff is not to load yet, because the fleet's last loads failed.
	BackOff
	// Absent is for Read only: the tier has no value.
	Absent
	// Current is for Read only: the tier has the same value as the cache.
	Current
)

// Answer is the verdict on one key. Its times are on this process's real clock.
type Answer struct {
	Index       int // of the key in the call
	Verdict     Verdict
	Version     Version   // of the value that was found, or is to be loaded
	Born        time.Time // Found
	Until       time.Time // Found: the expiry. BackOff: the next try
	Data        []byte    // Found. Granted to a Reload: the value to be replaced, if it has tags
	BornExpired bool      // Found: the result of the load that was waited for, though it has no life left
}

// Kind is what a load means to the other nodes.
type Kind uint8

const (
	// Abandon means nothing: one of them may load in its place.
	Abandon Kind = iota
	// Retry is like Abandon, and makes the key undecided again. After Found, it passes
	// over the value that was found.
	Retry
	// Share is an answer for all of them.
	Share
	// Unshared is an answer that outdates the old value but cannot be shared.
	// Those that wait load for themselves, in parallel.
	Unshared
	// Private is like Unshared, but leaves the old value.
	Private
	// PrivateError is like Private, but does not end a run of failures.
	PrivateError
	// Fail counts towards the fleet's back-off.
	Fail
)

// Replaces reports whether the load has made the key's old value out of date.
func (k Kind) Replaces() bool { return k == Share || k == Unshared }

// Result is how the load of a Granted key ended.
type Result struct {
	Index   int
	Kind    Kind
	Data    []byte        // Share
	Tags    []string      // Share
	Expires time.Time     // Share, on this process's real clock
	Grace   time.Duration // Share: how long the tier keeps it after that

	Stored     bool // the tier took it
	Superseded bool // an invalidation or a later load overtook it, so it must not be kept
}

// Counts are raised by a member and by its session. They are documented as xfetch.RemoteStats.
type Counts struct {
	Hits, Locks, Waits, WaitTimeouts, Bypasses, Errors, BadEntries, Invalidations, Resubscribes atomic.Uint64
}

// Health is the state of a session's link to the tier.
type Health struct {
	Pending                 int // invalidations
	BreakerOpen, Subscribed bool
}
