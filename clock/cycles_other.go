//go:build purego || !(amd64 || (arm64 && (linux || darwin)))

package clock

func cycles() uint64 { return 0 }

// minCyclesPerSecond is 0: with no counter, every read uses the plain clock.
func minCyclesPerSecond() uint64 { return 0 }
