package sim

import "math/rand/v2"

// stream is one use of randomness. Each has its own generator, so that a
// strategy that draws more for one does not change what it gets for another.
type stream uint64

const (
	arrivalStream stream = iota + 1
	routingStream
	loadTimeStream
	ruleStream
	keyStream
	sampleStream
)

func (s stream) random(seed uint64) *rand.Rand {
	const golden = 0x9e3779b97f4a7c15 // scatters small seeds over the generator's state
	return rand.New(rand.NewPCG((seed+1)*golden, uint64(s)*golden))
}
