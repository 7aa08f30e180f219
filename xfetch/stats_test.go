package xfetch_test

import (
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/xfetch/xfetch/xfetch"
)

func TestStats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, textOptions{})
		r.get("k")
		r.get("k")
		elapse(40 * time.Millisecond)
		r.next().returns("v1")
		r.get("k")
		r.Peek("k")
		elapse(ttl - time.Microsecond)
		r.get("k")
		r.next().returns("v2")
		for range 3 {
			r.failOnce("bad", errDown)
		}
		r.get("bad").failed(xfetch.ErrBackoff)

		s := r.Stats()
		assert.Equal(t, []uint64{2, 6, 5, 1}, []uint64{s.Hits, s.Misses, s.Waits, s.Backoffs})
		assert.Equal(t, []uint64{5, 3, 1}, []uint64{s.Loads, s.LoadErrors, s.EarlyRefreshes})
		assert.Equal(t, 1, s.Entries)
		loadTimes := maps.Collect(s.LoadTime.Buckets())
		assert.EqualValues(t, 4, loadTimes[25*time.Millisecond])
		assert.EqualValues(t, 5, loadTimes[50*time.Millisecond])
		assert.EqualValues(t, 1, s.RefreshGap.Count)
		assert.InDelta(t, 1e-6, s.RefreshGap.Seconds, 1e-12)
	})
}
