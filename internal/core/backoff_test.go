package core

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
)

// A reader takes the time before it takes the lock, so its time may be earlier
// than a failure that it finds.
func TestAFreeFailurePausesNoReaderHoweverEarly(t *testing.T) {
	var fs failures[string]
	for range freeFailures {
		fs.record("k", errors.ErrUnsupported, 100, 0, 10)
		assert.NoError(t, fs.backoff("k", 99))
	}
	fs.record("k", errors.ErrUnsupported, 100, 0, 10)
	assert.ErrorIs(t, fs.backoff("k", 99), ErrBackoff)
}
