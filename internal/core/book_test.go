package core

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/entry"
	"github.com/xfetch/xfetch/shard"
)

// This forces the interleaving that takeDue describes.
func TestAnEntryThatIsBookedAnewIsLeftOutOfItsOldBatch(t *testing.T) {
	watch := clock.Start(clock.NewFake(time.Unix(0, 0)))
	c := New[string, string](Config[string]{Config: shard.Config[string]{Watch: watch}, TTL: time.Minute, Beta: 1})
	c.Drive(Driver[string, string]{Alarm: watch})
	require.NoError(t, c.Set("k", &Outcome[string]{}, 0))
	read, due := clock.Instant(30*time.Second), clock.Instant(time.Minute-1)
	var a Answer[string, string]
	c.Read(&a, "k", read)
	require.True(t, a.Book)
	require.True(t, c.Book(a.Entry, Booking[string, string]{Batch: Batch{Size: 3}}, read))

	taken, batch := c.booker.takeNext(due)
	require.Len(t, taken, 1)
	h := c.lock("k", c.table.Hash("k"))
	c.cancelBooking(h.side, a.Entry)
	h.Unlock()
	require.True(t, c.Book(a.Entry, Booking[string, string]{Start: func([]*entry.Entry[string, string]) {}, Once: true}, due))

	_, ok := c.confirm(a.Entry, batch, due)
	assert.False(t, ok)
	require.NoError(t, c.Check(0), "the new booking stands")
	_, entries := c.takeDue(due)
	assert.Len(t, entries, 1)
}
