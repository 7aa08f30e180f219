package recording

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/xfetch/xfetch/clock"
)

const (
	// bytesPerSecond keeps ten minutes within 100 MB, with the values held at the start.
	bytesPerSecond = 120_000
	// burstBytes lets a short peak pass without making the whole recording's sample smaller.
	burstBytes = 4 * bytesPerSecond
	// maxBuffered is half a minute's wait for the writer.
	maxBuffered = 30 * bytesPerSecond
	// wakeAt is how much is buffered before the writer is woken ahead of its timer.
	wakeAt = 64 << 10
)

// Secret is what keys are hashed under. Nodes whose recordings are to be merged need the same.
type Secret = [32]byte

// Recorder takes a cache's events. Its methods take a key's hash, which in a fleet must
// be the same on every node. They never wait for the writer, and may be called under a shard's lock.
type Recorder struct {
	// These are read by every hit.
	skip       atomic.Uint64 // a key is in the sample if it has none of these bits
	salt, mult uint64
	hot        atomic.Pointer[hotKeys] // nil until reads are thinned
	tickShift  uint8
	fleet      bool
	pins       pins

	header Header
	watch  *clock.Stopwatch
	start  clock.Instant
	wake   chan struct{}

	mu         sync.Mutex
	cipher     cipher.Block
	block      [aes.BlockSize]byte
	encoder    encoder
	buffer     []byte
	credit     float64 // bytes
	credited   clock.Instant
	pinnedLead int    // the events of pinned keys less the others, since the last step
	lost       uint64 // since the last Lost event
}

// New returns a recorder that starts now.
func New(header Header, secret Secret, watch *clock.Stopwatch) *Recorder {
	sum := sha256.Sum256(secret[:])
	header.Secret = hex.EncodeToString(sum[:8])
	block, _ := aes.NewCipher(secret[:16]) // fails only for a key of another length
	tick := min(maxWindow, header.TTL/windowsPerLife) / ticksPerWindow
	now := watch.Now()
	return &Recorder{
		salt: binary.LittleEndian.Uint64(secret[16:]), mult: binary.LittleEndian.Uint64(secret[24:]) | 1<<63 | 1,
		tickShift: uint8(bits.Len64(uint64(tick) >> 1)), fleet: header.Fleet,
		header: header, watch: watch, start: now, wake: make(chan struct{}, 1),
		cipher: block, credit: burstBytes, credited: now,
	}
}

// InFleet reports whether the cache has a shared tier.
func (r *Recorder) InFleet() bool { return r.fleet }

// sampleOf is quick enough for a hit. Nothing of it but the Depth is written.
func (r *Recorder) sampleOf(hash uint64) uint64 {
	high, low := bits.Mul64(hash^r.salt, r.mult)
	return high ^ low
}

// Takes reports whether a key is recorded.
func (r *Recorder) Takes(hash uint64) bool {
	return r.skip.Load() == 0 || r.inSample(hash)
}

// inSample is apart so that Takes is inlined in a hit.
func (r *Recorder) inSample(hash uint64) bool {
	sample := r.sampleOf(hash)
	return sample&r.skip.Load() == 0 || r.pins.has(sample)
}

// Read notes a read of a key that the recorder takes. now need only be roughly right. serial
// stands in for a random number, which would cost a third of a hit: it may be any count
// that differs from read to read.
func (r *Recorder) Read(hash uint64, now clock.Instant, serial uint64) {
	sample, hot, thinning := r.sampleOf(hash), r.hot.Load(), uint8(0)
	if hot != nil {
		if thinning = hot.thinning(sample, r.tick(now)); !isKept(serial, thinning) {
			return
		}
	}
	r.keepRead(hash, hot, thinning, now)
}

// keepRead is apart from Read to keep that one's stack frame small.
func (r *Recorder) keepRead(hash uint64, hot *hotKeys, thinning uint8, now clock.Instant) {
	r.mu.Lock()
	defer r.mu.Unlock()
	sample := r.sampleOf(hash)
	if hot != nil {
		hot.count(sample, r.tick(now))
	}
	pinned := r.pins.has(sample)
	r.add(&Event{Kind: Read, Key: r.idOf(hash), Thinning: thinning, Pinned: pinned}, pinned)
}

// Note takes any other event of a key, and fills in its Key and At.
func (r *Recorder) Note(hash uint64, e Event) {
	if r.Takes(hash) {
		r.mu.Lock()
		defer r.mu.Unlock()
		e.Key = r.idOf(hash)
		r.add(&e, r.pins.has(r.sampleOf(hash)))
	}
}

// NoteCleared notes that every key was invalidated.
func (r *Recorder) NoteCleared() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.add(&Event{Kind: Cleared}, false)
}

func (r *Recorder) idOf(hash uint64) ID {
	r.block = [aes.BlockSize]byte{}
	binary.LittleEndian.PutUint64(r.block[:], hash)
	r.cipher.Encrypt(r.block[:], r.block[:])
	depth := min(bits.TrailingZeros64(r.sampleOf(hash)), maxDepth)
	return ID(binary.LittleEndian.Uint64(r.block[:])<<depthBits|uint64(depth)) & (1<<(8*idBytes) - 1)
}

// add buffers an event, and takes fewer from then on if they come too fast.
func (r *Recorder) add(e *Event, pinned bool) {
	if len(r.buffer) >= maxBuffered {
		r.lost++
		return
	}
	now, before := r.watch.Now(), len(r.buffer)
	r.put(e, now)
	r.credit = min(burstBytes, r.credit+now.Sub(r.credited).Seconds()*bytesPerSecond) - float64(len(r.buffer)-before)
	if r.pinnedLead--; pinned {
		r.pinnedLead += 2
	}
	if r.credited = now; r.credit < 0 {
		r.takeLess(now)
		r.credit, r.pinnedLead = bytesPerSecond, 0 // for the step to prove itself
	}
	if before < wakeAt && len(r.buffer) >= wakeAt {
		r.wakeWriter()
	}
}

func (r *Recorder) put(e *Event, now clock.Instant) {
	e.At = now.Sub(r.start)
	r.buffer = r.encoder.append(r.buffer, e)
}

// takeLess makes one step towards a recording that fits the budget.
func (r *Recorder) takeLess(now clock.Instant) {
	switch hot, skip := r.hot.Load(), r.skip.Load(); {
	case hot == nil:
		r.hot.Store(new(hotKeys))
	case r.pinnedLead > 0: // by their writes, which cannot be thinned
		r.pins.clear()
		r.put(&Event{Kind: Unpinned}, now)
	default:
		if skip == 0 {
			r.pins.choose(hot, r.tick(now))
		}
		// Each sample lies within the one before, so the last has been followed from the start.
		depth := min(bits.Len64(skip)+1, maxDepth)
		r.skip.Store(1<<depth - 1)
		r.put(&Event{Kind: Sampled, Count: uint64(depth)}, now)
	}
}
