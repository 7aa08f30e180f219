//go:build (linux || darwin) && !purego

package clock

func cycles() uint64

// minCyclesPerSecond is the counter's rate, which the architecture fixes.
func minCyclesPerSecond() uint64
