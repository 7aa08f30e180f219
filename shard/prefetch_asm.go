//go:build (amd64 || arm64) && !purego

package shard

// prefetch starts fetching three cache lines for writing, and does not wait for them,
// as a load would. Any address is safe.
func prefetch(a, b, c uintptr)

// prefetchToRead is prefetch for two lines, which other cores may keep their copies of.
func prefetchToRead(a, b uintptr)
