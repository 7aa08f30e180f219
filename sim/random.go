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
	burstStream
	unseenStream
)

// golden scatters small numbers over a generator's state.
const golden = 0x9e3779b97f4a7c15

func (s stream) random(seed uint64) *rand.Rand {
	return rand.New(rand.NewPCG((seed+1)*golden, uint64(s)*golden))
}

// luck draws how slow each load is. The nth load of a key gets the same draw under
// every policy, or a comparison would turn on who met the rare slow load of a hot key.
type luck struct {
	seed   uint64
	keys   int
	loads  []uint32 // so far, by key; nil until the first draw, which a log with response times never needs
	source *rand.PCG
	random *rand.Rand
}

func newLuck(keys int, seed uint64) luck {
	source := new(rand.PCG)
	return luck{seed: loadTimeStream.random(seed).Uint64(), keys: keys, source: source, random: rand.New(source)}
}

// next returns a standard normal number.
func (l *luck) next(k key) float64 {
	if l.loads == nil {
		l.loads = make([]uint32, l.keys)
	}
	nth := uint32(1) // a burst's key is read once
	if int(k) < l.keys {
		l.loads[k]++
		nth = l.loads[k]
	}
	l.source.Seed(l.seed+uint64(k)*golden, l.seed+(uint64(k)<<32|uint64(nth))*golden)
	return l.random.NormFloat64()
}
