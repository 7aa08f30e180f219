//go:build !purego

package clock

func cycles() uint64

func cpuid(leaf uint32) (eax, edx uint32)

// minCyclesPerSecond is a lower bound on the counter's rate, or 0 if it has none.
func minCyclesPerSecond() uint64 {
	const (
		highestLeaf  = 0x80000000
		powerLeaf    = 0x80000007
		invariantBit = 1 << 8 // the counter keeps its rate in every power state
		slowestRate  = 500e6  // it runs at the base frequency, which is never this low
	)
	if highest, _ := cpuid(highestLeaf); highest < powerLeaf {
		return 0
	}
	if _, features := cpuid(powerLeaf); features&invariantBit == 0 {
		return 0
	}
	return slowestRate
}
