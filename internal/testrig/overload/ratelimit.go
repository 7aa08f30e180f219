package overload

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

// RateLimit takes 1,080 calls in each minute, once a cache has had the time to fill.
type RateLimit struct {
	mu           sync.Mutex
	from, minute time.Time
	taken        int
}

// NewRateLimit returns one for [ReadUnderARateLimit].
func NewRateLimit() *RateLimit { return &RateLimit{from: time.Now().Add(filling)} }

const filling = 5 * time.Minute

// Takes reports whether a call is within the limit.
func (l *RateLimit) Takes() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if minute := time.Now().Truncate(time.Minute); !minute.Equal(l.minute) {
		l.minute, l.taken = minute, 0
	}
	l.taken++
	return l.taken <= 1080 || l.minute.Before(l.from)
}

// ReadUnderARateLimit reads 1,500 keys at random, 50 times a second, for values that live for a
// minute. With no early refresh that takes 1,000 calls a minute. It returns the share of reads
// that fail in the quarter of an hour after the cache has filled.
func ReadUnderARateLimit(read func(key int) (ok bool)) float64 {
	var reads, failed atomic.Int64
	var all sync.WaitGroup
	random := rand.New(rand.NewPCG(1, 2))
	play := func(d time.Duration) {
		Steadily(50, d, func() {
			key := random.IntN(1500)
			all.Go(func() {
				if reads.Add(1); !read(key) {
					failed.Add(1)
				}
			})
		})
		all.Wait()
	}
	play(filling)
	reads.Store(0)
	failed.Store(0)
	play(15 * time.Minute)
	return float64(failed.Load()) / float64(reads.Load())
}
