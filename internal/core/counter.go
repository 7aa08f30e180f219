package core

import (
	"sync/atomic"
	"unsafe"
)

// stripeBits gives 256 stripes (16 KiB), so that running goroutines rarely share one.
const stripeBits = 8

// stripedCounter is an exact count that cores can raise without sharing a cache line.
type stripedCounter [1 << stripeBits]struct {
	atomic.Uint64
	_ [56]byte
}

func newStripedCounter() *stripedCounter { return new(stripedCounter) }

// add picks a stripe by the address of the goroutine's stack, which is the
// cheapest identity that Go offers.
func (c *stripedCounter) add() {
	const stackBits, golden = 11, 0x9e3779b1 // stacks are 2 KiB or more apart
	var onStack byte
	c[uint32(uintptr(unsafe.Pointer(&onStack))>>stackBits)*golden>>(32-stripeBits)].Add(1)
}

func (c *stripedCounter) sum() (total uint64) {
	for i := range c {
		total += c[i].Load()
	}
	return total
}
