package entry

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/xfetch/xfetch/clock"
)

func TestWasteElsewhereDoesNotStopBusyKeysFromBooking(t *testing.T) {
	const span = float64(time.Minute)
	r := seededRule(Adaptive, 1)
	busy, quiet, later := history{silences: 1, silence: 0.001}, history{silences: 1, silence: 0.5}, clock.Instant(5*time.Minute)
	assert.True(t, r.affords(quiet, 0.2, span, 1))
	r.post(history{}, posting{charged: minReserve / 2, pending: minReserve / 2}, span, 1)
	assert.True(t, r.affords(quiet, 0.2, span, 2), "those refreshes may yet be read")
	assert.False(t, r.affords(quiet, 1, span, later))
	r.post(quiet, posting{charged: minReserve}, span, later)
	assert.True(t, r.affords(busy, 0.2, span, later))
	r.post(busy, posting{charged: 2 * minReserve}, span, later)
	assert.False(t, r.affords(busy, visitsPerLife, span, later))
}

func TestAfterWasteARefreshCountsAsDebtAtOnce(t *testing.T) {
	const span = float64(time.Minute)
	r, later := seededRule(Adaptive, 1), clock.Instant(time.Hour)
	r.post(history{}, posting{charged: minReserve, pending: minReserve}, span, 1)
	r.post(history{}, posting{}, span, later)
	r.budget.misses.Add(minReserve / trialLoads)
	r.post(history{}, posting{}, span, later)
	assert.True(t, r.affords(history{}, 1, span, later), "the debt is paid")
	r.post(history{}, posting{charged: 2 * minReserve, pending: 2 * minReserve}, span, later)
	assert.False(t, r.affords(history{}, 1, span, later))
}
