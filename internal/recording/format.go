// Package recording writes and reads what a running cache did, for the simulator to replay.
// docs/recording.md describes the format.
package recording

import (
	"encoding/binary"
	"time"
)

// Magic begins a recording. Its version and a newline follow, then a [Header] as one line
// of JSON, and then events.
const Magic = "xfetch recording "

const version = 1

// Header holds the options of the cache.
type Header struct {
	Start time.Time `json:"start"`
	// Secret tells apart the secrets under which keys were hashed. It does not reveal one.
	Secret string `json:"secret_id"`
	Fleet  bool   `json:"fleet"` // the cache has a shared tier

	TTL                  time.Duration `json:"ttl_ns"`
	Refresh              string        `json:"refresh"`
	Beta                 float64       `json:"beta"`
	Jitter               float64       `json:"jitter"`
	StaleWhileRevalidate time.Duration `json:"stale_while_revalidate_ns"`
	StaleIfError         time.Duration `json:"stale_if_error_ns"`
	MaxEntries           int           `json:"max_entries"` // or 0
	MaxBytes             int64         `json:"max_bytes"`   // or 0
	// HTTP says that every value brings its own lifetime, so that TTL means nothing.
	HTTP bool `json:"http"`
}

// Kind is what an event tells of. Each lists the fields of [Event] that it has.
type Kind uint8

const (
	Read     Kind = iota // Key: a read
	Held                 // Key, Age, Took, Life, Stale: a value that was there at the start
	Loaded               // Key, Took, Life, Stale, Class: a load whose value was stored
	NotKept              // Key, Took, Class: a load that stored nothing
	NotFound             // Key, Took, Life, Stale, Class: a load whose not-found was stored
	Set                  // Key, Life, Stale
	Deleted              // Key: an invalidation that was made on this node
	Dropped              // Key: one that came from another node
	Cleared              // every key was invalidated
	Sampled              // Count: only keys of that Depth or more, and pinned ones, are recorded throughout
	Lost                 // Count: events that a slow writer had no room for
	Counted              // Totals
	class                // Class: gives the next number to a name
	Unpinned             // pinned keys are sampled like the others after all

	// A Read with more to say has markedRead, its Thinning, and perhaps pinnedRead.
	markedRead, pinnedRead Kind = 0x80, 0x40
)

func (k Kind) hasKey() bool  { return k <= Dropped }
func (k Kind) isLoad() bool  { return k == Loaded || k == NotKept || k == NotFound }
func (k Kind) hasLife() bool { return k == Held || k == Loaded || k == NotFound || k == Set }

// Event is one thing that happened. Times are kept to the microsecond.
type Event struct {
	Kind Kind
	At   time.Duration // since the start
	Key  ID
	// Thinning says that a Read stands for 2^Thinning reads of its key.
	Thinning uint8
	// Pinned says that a Read's key is recorded whatever the sample, and stands only for itself.
	Pinned bool
	Age    time.Duration
	Took   time.Duration
	Life   time.Duration // from the value's load to its expiry
	Stale  time.Duration // its window of stale-while-revalidate
	Class  string
	Count  uint64
	Totals Totals
}

// Totals are exact counts over all keys, since the recording began, and the cache's size.
type Totals struct{ Reads, Waits, Loads, Entries, Bytes uint64 }

func (t *Totals) fields() [5]*uint64 {
	return [...]*uint64{&t.Reads, &t.Waits, &t.Loads, &t.Entries, &t.Bytes}
}

// ID is a key's hash under the secret, with its Depth in the lowest bits.
type ID uint64

const (
	idBytes   = 5
	depthBits = 4
	maxDepth  = 1<<depthBits - 1
)

// Depth says how rare a sample holds the key: one key in 2^n has a depth of n or more.
func (id ID) Depth() int { return int(id & maxDepth) }

// encoder keeps what one event needs of those before it.
type encoder struct {
	at      time.Duration
	classes map[string]uint64
}

const (
	// Further classes, and those with longer names, are recorded as the default one.
	maxClasses, maxClassBytes = 1 << 10, 255
)

func (enc *encoder) append(b []byte, e *Event) []byte {
	number, known := enc.classes[e.Class]
	if !known && e.Class != "" && len(enc.classes) < maxClasses && len(e.Class) <= maxClassBytes {
		if enc.classes == nil {
			enc.classes = map[string]uint64{}
		}
		number = uint64(len(enc.classes) + 1)
		enc.classes[e.Class] = number
		b = append(binary.AppendUvarint(append(b, byte(class), 0), uint64(len(e.Class))), e.Class...)
	}

	kind, step := e.Kind, max(0, e.At-enc.at).Truncate(time.Microsecond)
	if e.Thinning > 0 {
		kind = markedRead | Kind(e.Thinning)
	}
	if e.Pinned {
		kind |= markedRead | pinnedRead
	}
	enc.at += step
	b = appendDuration(append(b, byte(kind)), step)
	if e.Kind.hasKey() {
		b = binary.LittleEndian.AppendUint64(b, uint64(e.Key))[:len(b)+idBytes]
	}
	if e.Kind == Held {
		b = appendDuration(b, e.Age)
	}
	if e.Kind == Held || e.Kind.isLoad() {
		b = appendDuration(b, e.Took)
	}
	if e.Kind.hasLife() {
		b = appendDuration(appendDuration(b, e.Life), e.Stale)
	}
	switch {
	case e.Kind.isLoad():
		b = binary.AppendUvarint(b, number)
	case e.Kind == Sampled || e.Kind == Lost:
		b = binary.AppendUvarint(b, e.Count)
	case e.Kind == Counted:
		for _, n := range e.Totals.fields() {
			b = binary.AppendUvarint(b, *n)
		}
	}
	return b
}

func appendDuration(b []byte, d time.Duration) []byte {
	return binary.AppendUvarint(b, uint64(max(0, d)/time.Microsecond))
}
