package goroutine

import (
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
)

func deep(frames int) ID {
	if frames == 0 {
		runtime.Gosched()
		return Current()
	}
	return deep(frames - 1)
}

func TestAnIDLastsAndIsNotShared(t *testing.T) {
	const goroutines = 100
	var seen sync.Map
	var alive, all sync.WaitGroup
	alive.Add(goroutines)
	for range goroutines {
		all.Go(func() {
			id := Current()
			_, shared := seen.LoadOrStore(id, true)
			assert.False(t, shared)
			alive.Done()
			alive.Wait()
			assert.Equal(t, id, deep(10_000), "after its stack has moved")
		})
	}
	all.Wait()
}
