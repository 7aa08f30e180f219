//go:build (amd64 || arm64) && !race

package shard

// raise has no rival writer, and on these processors a reader never sees half of
// an aligned word.
func (s *stripe) raise() uint64 {
	s.n++
	return s.n
}
