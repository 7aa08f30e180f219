// Package goroutine tells goroutines apart, for a callback that has no context to be known by.
package goroutine

// ID is the same for all calls of Current on one goroutine, and differs between goroutines
// that are alive together.
type ID uint64
