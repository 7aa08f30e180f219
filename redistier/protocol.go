package redistier

// The protocol.
//
// A namespace is cut into partitions, each within one Cluster slot, so that one
// script can decide everything about a key. A partition has three kinds of key:
//
//   - An item for each cache key, with a state for each fingerprint of types: its
//     value, its lock and its back-off. Deleting the item reaches all versions.
//   - One guard, with a random epoch. A state counts only in the epoch that made it.
//   - A key for each tag in use, with a random token. A value counts only while
//     each of its tags still has the token that it was stored under.
//
// So a value is valid by the presence of other keys, never by their absence.
// Delete, DeleteTag and Clear each remove one, and eviction can do no more than
// they do. Tombstones or counters would not serve: evicting a tombstone brings a
// value back, and a counter that restarts passes through its old values again.
//
// A value is stored only under a lock that was taken before its load began:
//
//  1. B takes the lock, and reads "allow" from the origin.
//  2. The origin revokes, and A invalidates.
//  3. B tries to store. Delete or Set has removed its lock, or Clear its epoch.
//
// Tags are not known at step 1, so the guard also counts deleted tags, and lists the
// latest 32,768. A lock holds the count at its start, and a store fails if one of its
// tags has been listed since. The guard also notes the count in one of 4,096 buckets
// by the tag's hash, which spares most stores the search. A store can see no other
// partition, so each deletion of tags reads and writes every guard.
//
// A value stays past its expiry for its grace, which covers its stale windows. It is as
// valid or invalid then as before, and only a look that asks for a stale value is given it.
//
// A script touches only the keys that its call declares. A node does not know the tags
// of a value that it has yet to fetch, so the script names them, and the node asks again.
//
// Any request may run twice, because go-redis resends when a reply is lost, or
// run late, after the tier has stopped waiting for it. Invalidations can bear
// both. A lock is its load's token plus the time of the grant: a second request
// finds its own token, but a late one cannot revive a lock that was deleted. Set
// is a delete that takes the lock, and then a store, for the same reason: as one
// step, a late Set could undo a later Delete.
//
// A Reload that succeeds is an invalidation too. If it has lost its lock, it still
// outdates the value that it set out to replace. If it never had one, it is a Delete.
//
// Memory is kept right by announcements, which a node makes once Redis has the change.
// A load is registered before it looks in Redis. So either it sees the change, or the
// announcement comes later and supersedes it. Announcements are numbered and kept for
// a node that misses some: see journal.go.
//
// Redis's clock is the only one that nodes share. Each reply has a reading of it,
// taken between the request and the reply, and times are converted from whichever
// end makes a life shorter. No node's calendar plays a part.

import (
	"crypto/sha256"
	_ "embed"
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/xfetch/xfetch/internal/tier"
)

var (
	//go:embed item.lua
	itemSource string
	//go:embed journal.lua
	journalSource string

	itemScript, journalScript = newScript(itemSource), newScript(journalSource)
)

type script struct{ source, hash string }

func newScript(source string) *script { return &script{source, redis.NewScript(source).Hash()} }

func (s *script) call(keys []string, args ...any) *call {
	all := append(make([]any, 0, 3+len(keys)+len(args)), "evalsha", s.hash, len(keys))
	for _, key := range keys {
		all = append(all, key)
	}
	return &call{script: s, args: append(all, args...)}
}

// partitions are hash tags whose slots are evenly spaced, so that they spread
// evenly over a Cluster. More would make DeleteTag and Clear dearer.
var partitions = [32]string{
	"6u", "by", "25", "f9", "0n", "db", "o2", "gg", "8c", "06", "4g", "4v", "ed", "m1", "fa", "2m",
	"k4", "ca", "4h", "x5", "63", "ez", "2s", "yk", "z6", "6k", "ab", "i7", "c9", "0p", "gy", "40",
}

// maxLife keeps times within the 14 digits that Lua prints exactly.
const maxLife = 365 * 24 * time.Hour

// keyspace names a namespace's keys.
type keyspace struct {
	channel  string
	journal  string
	secret   string
	prefixes [len(partitions)]string
	guards   [len(partitions)]string
}

func newKeyspace(namespace string) *keyspace {
	k := &keyspace{channel: "xfetch:" + namespace}
	k.journal = k.channel + ":{" + k.channel + "}:journal" // in the channel's slot
	k.secret = k.channel + ":{" + k.channel + "}:secret"
	for i, hashTag := range partitions {
		k.prefixes[i] = k.channel + ":{" + hashTag + "}:"
		k.guards[i] = k.prefixes[i] + "guard"
	}
	return k
}

func partitionOf(name tier.Name) int { return int(name[0]) % len(partitions) }

func (k *keyspace) item(name tier.Name) string {
	return k.prefixes[partitionOf(name)] + hex.EncodeToString(name[:])
}

// probe is a key that never exists.
func (k *keyspace) probe(partition int) string { return k.guards[partition] + ":probe" }

// appendTags appends the keys that some tags, given by their hashes, have in a partition.
func (k *keyspace) appendTags(keys []string, partition int, tags []string) []string {
	for _, tag := range tags {
		keys = append(keys, k.guards[partition]+":"+tag)
	}
	return keys
}

func (k *keyspace) guardsOf(partitions []int) []string {
	guards := make([]string, len(partitions))
	for i, partition := range partitions {
		guards[i] = k.guards[partition]
	}
	return guards
}

// itemCall is a call of item.lua.
func (s *session) itemCall(keys []string, step string, args ...any) *call {
	return itemScript.call(keys, append([]any{step, s.types, s.naming}, args...)...)
}

// step is a call of item.lua for one item, which may use the keys of some tags.
func (s *session) step(name tier.Name, tags []string, step string, args ...any) *call {
	k, partition := s.keys, partitionOf(name)
	return s.itemCall(k.appendTags([]string{k.guards[partition], k.item(name)}, partition, tags), step, args...)
}

func command(args ...any) *call { return &call{args: args} }

func tagHashes(tags []string) []string {
	hashes := make([]string, len(tags))
	for i, tag := range tags {
		sum := sha256.Sum256([]byte(tag))
		hashes[i] = hex.EncodeToString(sum[:16])
	}
	return hashes
}

// versionDigits of a token, and so of its lock, are the version of the value that its load stores.
const versionDigits = 8

func newToken() string {
	return fmt.Sprintf("%s%016x", formatVersion(max(rand.Uint32(), 1)), rand.Uint64())
}

func formatVersion(v tier.Version) string { return fmt.Sprintf("%0*x", versionDigits, v) }

func versionOf(token string) tier.Version {
	v, _ := strconv.ParseUint(token[:min(len(token), versionDigits)], 16, 32) // else none
	return tier.Version(v)
}

// millis rounds up, for pauses and leases.
func millis(d time.Duration) int64 {
	return (min(d, maxLife) + time.Millisecond - 1).Milliseconds()
}

// serverTime is Redis's clock, in whole milliseconds, as it was at some moment
// between sent and received.
type serverTime struct {
	now            int64
	sent, received time.Time
}

// local returns a moment no later than that at which Redis's clock shows t.
func (r serverTime) local(t int64) time.Time {
	return r.sent.Add(time.Duration(t-r.now-1) * time.Millisecond)
}

// remote returns a time that Redis's clock shows no later than the moment t.
func (r serverTime) remote(t time.Time) int64 {
	return r.now + min(max(t.Sub(r.received), -maxLife), maxLife).Milliseconds()
}

// lookReply is the reply to look or replace.
type lookReply struct {
	serverTime
	verdict string // granted, found, again, held, passed, backoff or absent
	corrupt bool   // something unreadable was deleted on the way
	id      string // the lock, the value's version, or with again its tags
	number  int64  // failures in a row if granted, bytes with again; otherwise when the lock, value or back-off ends
	born    int64
	data    string
}

var errBadReply = errors.New("the reply to a script is not in its format")

func (c *call) lookReply() (lookReply, error) {
	if c.err != nil {
		return lookReply{}, c.err
	}
	reply, _ := c.reply.([]any)
	s := lookReply{
		serverTime: serverTime{element[int64](reply, 1), c.sent, c.received},
		verdict:    element[string](reply, 0), corrupt: element[int64](reply, 2) != 0,
		id: element[string](reply, 3), number: element[int64](reply, 4),
		born: element[int64](reply, 5), data: element[string](reply, 6),
	}
	if s.verdict == "" {
		return s, errBadReply
	}
	return s, nil
}

func element[T any](reply []any, i int) (value T) {
	if i < len(reply) {
		value, _ = reply[i].(T)
	}
	return value
}
