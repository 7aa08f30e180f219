package shard

import (
	"runtime"
	"sync/atomic"
	_ "unsafe" // for go:linkname
)

// The runtime keeps these two for use by other packages: go.dev/issue/67401.

//go:linkname procPin runtime.procPin
func procPin() int

//go:linkname procUnpin runtime.procUnpin
func procUnpin()

// stripedCounter is an exact count that cores raise without sharing a cache line.
// Each of the scheduler's processors has a stripe to itself, and so needs no locked
// instruction, which would cost a fifth of a hit.
type stripedCounter struct {
	stripes []stripe
	shared  *stripe // for processors beyond those, if GOMAXPROCS is raised
}

type stripe struct {
	n uint64
	_ [120]byte // two cache lines, because processors fetch them in pairs
}

func newStripedCounter() stripedCounter {
	return stripedCounter{stripes: make([]stripe, max(runtime.NumCPU(), runtime.GOMAXPROCS(0))), shared: new(stripe)}
}

// addPinned needs the goroutine pinned to the processor. It returns the stripe's count.
func (c *stripedCounter) addPinned(processor int) uint64 {
	if uint(processor) < uint(len(c.stripes)) {
		return c.stripes[processor].raise()
	}
	return atomic.AddUint64(&c.shared.n, 1)
}

func (c *stripedCounter) sum() uint64 {
	total := atomic.LoadUint64(&c.shared.n)
	for i := range c.stripes {
		total += atomic.LoadUint64(&c.stripes[i].n)
	}
	return total
}
