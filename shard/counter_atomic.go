//go:build !(amd64 || arm64) || race

package shard

import "sync/atomic"

func (s *stripe) raise() uint64 { return atomic.AddUint64(&s.n, 1) }
