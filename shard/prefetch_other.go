//go:build !(amd64 || arm64) || purego

package shard

func prefetch(_, _, _ uintptr) {}

func prefetchToRead(_, _ uintptr) {}
