//go:build (amd64 || arm64) && !purego

package goroutine

// Current returns the address of the runtime's record of the goroutine, which never moves.
func Current() ID
