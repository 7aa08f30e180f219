package httpcache

import (
	"context"
	"crypto/sha256"
	"slices"
	"sync"

	"github.com/xfetch/xfetch/httpcache/internal/rfc"
)

const (
	// A user's fair share is this part of MaxBytes. A user may have more while the same
	// part of the cache is free, so a program with one user can use nearly all of it.
	shareDivisor = 8
	// minSweep is the fewest charges worth searching for those whose entries have gone.
	minSweep = 1 << 10
)

type userID = [sha256.Size]byte

// shares keeps one user from evicting the entries of all the others. In a cache that is
// nearly full, a user who has more than a fair share makes room by losing their own oldest.
//
// The engine does not say when it evicts. So an account may hold entries that have gone,
// until they come up as its oldest or a sweep finds them.
type shares struct {
	mu       sync.Mutex
	accounts map[userID]*account
	charges  map[string]*charge // by key
	sweepAt  int
}

type account struct {
	bytes   int64
	charges []*charge // oldest first
}

type charge struct {
	key   string
	bytes int64
}

// chargeUser makes room for s, which is about to be stored at key, if it is one user's.
func (l *load) chargeUser(key string, s *response) {
	if l.traits.who != rfc.OneUser {
		return
	}
	c, user := l.cache, l.traits.user
	size, share := int64(len(key))+s.size(), c.options.MaxBytes/shareDivisor
	held := func(key string) bool { _, ok := c.engine.Inspect(key); return ok }
	if c.shares.add(user, key, size, held) <= share || c.engine.Stats().Bytes+size <= c.options.MaxBytes-share {
		return
	}
	for _, oldest := range c.shares.takeOldest(user, key, size, share, held) {
		// Other nodes drop it too, or the user could fill them through the shared tier.
		_ = c.engine.Delete(context.Background(), oldest) // it always holds on this node
	}
}

// add charges a user for an entry, and returns the user's total.
func (s *shares) add(user userID, key string, size int64, held func(string) bool) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.charges) >= s.sweepAt {
		s.sweep(held)
	}
	a := s.accounts[user]
	if a == nil {
		a = new(account)
		s.accounts[user] = a
	}
	c := s.charges[key]
	if c == nil {
		c = &charge{key: key}
		s.charges[key], a.charges = c, append(a.charges, c)
	}
	a.bytes, c.bytes = a.bytes+size-c.bytes, size
	return a.bytes
}

// takeOldest returns a user's oldest keys but keep, until they free need bytes or the
// user is within share.
func (s *shares) takeOldest(user userID, keep string, need, share int64, held func(string) bool) (keys []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.accounts[user]
	for a != nil && need > 0 && a.bytes > share && len(a.charges) > 1 {
		c := a.charges[0]
		if a.charges = a.charges[1:]; c.key == keep {
			a.charges = append(a.charges, c)
			continue
		}
		delete(s.charges, c.key)
		if a.bytes -= c.bytes; held(c.key) {
			keys, need = append(keys, c.key), need-c.bytes
		}
	}
	return keys
}

// sweep forgets the entries that have gone. It runs each time the charges have doubled.
func (s *shares) sweep(held func(string) bool) {
	if s.accounts == nil {
		s.accounts, s.charges = map[userID]*account{}, map[string]*charge{}
	}
	for user, a := range s.accounts {
		a.charges = slices.DeleteFunc(a.charges, func(c *charge) bool {
			gone := !held(c.key)
			if gone {
				a.bytes -= c.bytes
				delete(s.charges, c.key)
			}
			return gone
		})
		if len(a.charges) == 0 {
			delete(s.accounts, user)
		}
	}
	s.sweepAt = max(2*len(s.charges), minSweep)
}
