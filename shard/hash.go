package shard

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
	"reflect"
	"unsafe"

	"github.com/cespare/xxhash/v2"
)

// memhash is the hash of Go's maps, which the runtime keeps for use by other packages:
// go.dev/issue/67401. Package maphash reaches it only through two more calls.
//
//go:linkname memhash runtime.memhash
//go:noescape
func memhash(p unsafe.Pointer, seed, size uintptr) uintptr

// hasher gives a key two hashes, both from its fields.
//
// The seeded hash places it in the index. That one is secret, so clients cannot choose
// keys that collide. The stable hash is the same in every run, so that eviction, and a
// simulation with it, can be repeated. It only picks a shard and a ghost: keys that
// collide on it stay apart, and are found no more slowly.
type hasher[K comparable] struct {
	shape   keyShape
	secrets [3]uint64
	strings []uintptr    // the offsets of the key's strings
	numbers []number     // all its other fields
	seed    maphash.Seed // for opaque keys
}

type keyShape uint8

const (
	severalParts keyShape = iota
	oneString
	oneNumber
	// opaque keys hold a float or an interface, whose bytes may differ between
	// equal keys. The runtime hashes them, differently in each run.
	opaque
)

// number is 1, 2, 4 or 8 bytes of a key.
type number struct{ offset, size uintptr }

func newHasher[K comparable]() hasher[K] {
	h := hasher[K]{secrets: [3]uint64{rand.Uint64(), rand.Uint64(), rand.Uint64()}, seed: maphash.MakeSeed()}
	h.addFields(reflect.TypeFor[K](), 0)
	switch size := unsafe.Sizeof(*new(K)); {
	case h.shape == opaque:
	case len(h.strings) == 1 && size == unsafe.Sizeof(""):
		h.shape = oneString
	case len(h.numbers) == 1 && size == h.numbers[0].size:
		h.shape = oneNumber
	}
	return h
}

func (h *hasher[K]) addFields(t reflect.Type, offset uintptr) {
	switch kind := t.Kind(); {
	case kind == reflect.String:
		h.strings = append(h.strings, offset)
	case kind == reflect.Struct:
		for field := range t.Fields() {
			if field.Name != "_" { // == ignores blank fields, as it does padding
				h.addFields(field.Type, offset+field.Offset)
			}
		}
	case kind == reflect.Array && !isInteger(t.Elem()):
		for i := range uintptr(t.Len()) {
			h.addFields(t.Elem(), offset+i*t.Elem().Size())
		}
	case isInteger(t) || kind == reflect.Array || kind == reflect.Pointer || kind == reflect.UnsafePointer || kind == reflect.Chan:
		for end := offset + t.Size(); offset < end; {
			size := uintptr(1) << (bits.Len(uint(min(end-offset, 8))) - 1)
			h.numbers, offset = append(h.numbers, number{offset, size}), offset+size
		}
	default:
		h.shape = opaque
	}
}

func isInteger(t reflect.Type) bool { return reflect.Bool <= t.Kind() && t.Kind() <= reflect.Uintptr }

// isString and isNumber test the size first, because that is known at compile time. Code
// for a shape that K cannot have is then left out.
func (h *hasher[K]) isString() bool {
	return unsafe.Sizeof(*new(K)) == unsafe.Sizeof("") && h.shape == oneString
}

func (h *hasher[K]) isNumber() bool { return unsafe.Sizeof(*new(K)) <= 8 && h.shape == oneNumber }

// seeded returns the secret hash.
func (h *hasher[K]) seeded(key *K) uint64 {
	at := unsafe.Pointer(key)
	switch {
	case h.isString():
		return h.seededString(asString(key))
	case h.isNumber():
		return h.seededWord(numberAt(at, unsafe.Sizeof(*key)))
	case h.shape == opaque:
		return maphash.Comparable(h.seed, *key)
	}
	sum, secret := h.secrets[0], h.secrets[1]
	for _, n := range h.numbers {
		sum = fold(sum, numberAt(unsafe.Add(at, n.offset), n.size)^secret)
	}
	for _, offset := range h.strings {
		// The strings of a struct are mostly short, and a call would cost more than their hash.
		s := *(*string)(unsafe.Add(at, offset))
		data, n := unsafe.Pointer(unsafe.StringData(s)), len(s)
		if n < 8 || n > 32 {
			sum = fold(sum, h.seededString(s)^secret)
			continue
		}
		if n > 16 {
			sum = fold(sum^wordAt(data, 8), wordAt(data, n-16)^secret)
		}
		sum = fold(sum^wordAt(data, 0), wordAt(data, n-8)^bits.RotateLeft64(secret, n))
	}
	return fold(sum^h.secrets[2], goldenRatio)
}

func wordAt(p unsafe.Pointer, offset int) uint64 {
	return binary.LittleEndian.Uint64((*[8]byte)(unsafe.Add(p, offset))[:])
}

// numberAt reads exactly the bytes of a field. A wider read of a key that has just been
// written would have to wait until the processor has finished all earlier work.
func numberAt(p unsafe.Pointer, size uintptr) uint64 {
	switch size {
	case 8:
		return wordAt(p, 0)
	case 4:
		return uint64(binary.LittleEndian.Uint32((*[4]byte)(p)[:]))
	case 2:
		return uint64(binary.LittleEndian.Uint16((*[2]byte)(p)[:]))
	}
	return uint64(*(*byte)(p))
}

func (h *hasher[K]) seededString(s string) uint64 {
	hash := uint64(memhash(unsafe.Pointer(unsafe.StringData(s)), uintptr(h.secrets[0]), uintptr(len(s))))
	if bits.UintSize == 32 {
		return hash * goldenRatio // the index reads the high bits too
	}
	return hash
}

func (h *hasher[K]) seededWord(word uint64) uint64 {
	return fold(fold(word^h.secrets[0], word^h.secrets[1]), goldenRatio)
}

// goldenRatio is 2^64 divided by it: an odd number whose bits have no pattern.
const goldenRatio = 0x9e3779b97f4a7c15

// fold mixes two words, as the runtime's hash does on a processor without AES. Wherever
// one of them comes from a key, both hold a secret, so no key can be chosen to make one zero.
func fold(a, b uint64) uint64 {
	high, low := bits.Mul64(a, b)
	return high ^ low
}

// stable returns the hash that is the same in every run.
func (h *hasher[K]) stable(key *K) uint64 {
	switch {
	case h.isString():
		return xxhash.Sum64String(asString(key))
	case h.shape == opaque:
		return maphash.Comparable(h.seed, *key)
	}
	var sum uint64 // multiplied for each part, so that {a, b} and {b, a} differ
	for _, n := range h.numbers {
		sum = sum*goldenRatio + xxhash.Sum64(unsafe.Slice((*byte)(unsafe.Add(unsafe.Pointer(key), n.offset)), n.size))
	}
	for _, offset := range h.strings {
		sum = sum*goldenRatio + xxhash.Sum64String(*(*string)(unsafe.Add(unsafe.Pointer(key), offset)))
	}
	return sum
}
