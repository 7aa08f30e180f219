package codec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/xfetch/xfetch/entry"
)

// entryVersion is part of the fingerprint, so that two releases with different
// formats keep their entries side by side.
const entryVersion = 1

const checksumSize = 1 + 8

var (
	errOtherFormat = errors.New("the entry is of another version or type")
	errOtherLayout = errors.New("the entry was written with other struct tags, or other fields behind an unexported one")
	errChecksum    = errors.New("the entry is truncated or damaged")
)

// EntryFormat is how the shared tier holds an entry: as the msgpack array
//
//	[version, fingerprint, own expiry, record, checksum]
//
// The checksum is the xxhash of all that comes before it. The record's time left is
// as it was when it was written; the tier knows what it is now. The tier also knows
// the age, so the record's place for that holds the hash of the layout.
type EntryFormat[K comparable, V any] struct {
	Keys   *Format[K]
	Values *Format[V]

	fingerprints, layouts [dialects]uint64
	headers               [dialects][]byte
	naming                uint64
}

// NewEntryFormat refuses a type that has no codec and would not come back whole.
func NewEntryFormat[K comparable, V any](keyCodec Codec[K], codec Codec[V]) (*EntryFormat[K, V], error) {
	keys, keyErr := KeyFormat(keyCodec)
	values, valueErr := ValueFormat(codec)
	if err := errors.Join(keyErr, valueErr); err != nil {
		return nil, err
	}
	f := &EntryFormat[K, V]{Keys: keys, Values: values}
	if keyCodec == nil {
		f.naming = xxhash.Sum64String(namingOf(reflect.TypeFor[K]()))
	} else {
		f.naming = xxhash.Sum64(appendUint64([]byte(keys.layouts[go126]), keys.Fingerprint()))
	}
	for d := range dialects {
		f.fingerprints[d] = xxhash.Sum64(appendUint64(appendUint64([]byte{entryVersion}, keys.fingerprints[d]), values.fingerprints[d]))
		f.headers[d] = appendUint64([]byte{msgpcode.FixedArrayLow | 5, entryVersion}, f.fingerprints[d])
		if keys.layouts[d] != "" || values.layouts[d] != "" {
			f.layouts[d] = xxhash.Sum64String(keys.layouts[d]+"\n"+values.layouts[d])>>1 | 1 // a positive int64
		}
	}
	return f, nil
}

// Fingerprint identifies the version and both types. Only caches with the same one share values.
func (f *EntryFormat[K, V]) Fingerprint() uint64 { return f.fingerprints[go126] }

// FormerFingerprint is the one under which an earlier release, built with Go 1.27, stored
// the same types. For most types it is no other.
func (f *EntryFormat[K, V]) FormerFingerprint() uint64 { return f.fingerprints[go127] }

// Naming identifies the encoding of keys. Caches with the same one give a key the same name.
func (f *EntryFormat[K, V]) Naming() uint64 { return f.naming }

// Layout is a hash of what a codec or a marshaling method may read of the types
// beyond the fingerprint, such as their struct tags. It is zero if there is no such code.
func (f *EntryFormat[K, V]) Layout() uint64 { return f.layouts[go126] }

// ReadsLayout reports whether data that was written under a layout may be decoded.
// The first release wrote none.
func (f *EntryFormat[K, V]) ReadsLayout(written uint64) bool {
	return written == 0 || slices.Contains(f.layouts[:], written)
}

// Encode returns the bytes of a key's entry, unless the key or the value would not
// come back equal. ownExpiry says that its loader chose the expiry.
func (f *EntryFormat[K, V]) Encode(key K, rec entry.Record[V], ownExpiry bool) ([]byte, error) {
	if err := f.verifyKey(key); err != nil {
		return nil, err
	}
	rec.Age = time.Duration(f.Layout())
	own := msgpcode.False
	if ownExpiry {
		own = msgpcode.True
	}
	data, err := f.Values.AppendRecord(append(append(make([]byte, 0, 256), f.headers[go126]...), own), &rec)
	if err != nil {
		return nil, fmt.Errorf("xfetch: the value cannot be encoded for the shared tier: %w", err)
	}
	return appendUint64(data, xxhash.Sum64(data)), nil
}

// Decode overwrites *rec with the entry that was found under key's name.
func (f *EntryFormat[K, V]) Decode(key K, data []byte, rec *entry.Record[V]) (ownExpiry bool, err error) {
	if err := f.verifyKey(key); err != nil {
		return false, err
	}
	start, end := len(f.headers[go126]), len(data)-checksumSize
	if end <= start || binary.BigEndian.Uint64(data[end+1:]) != xxhash.Sum64(data[:end]) {
		return false, errChecksum
	}
	if !slices.ContainsFunc(f.headers[:], func(header []byte) bool { return bytes.HasPrefix(data, header) }) {
		return false, errOtherFormat
	}
	body := data[start:end]
	rest, err := f.Values.DecodeRecord(body[1:], rec)
	switch {
	case !f.ReadsLayout(uint64(rec.Age)):
		err = errOtherLayout
	case err == nil && len(rest) > 0:
		err = ErrCorrupt
	}
	rec.Age = 0
	return body[0] == msgpcode.True, err
}

// verifyKey refuses a key that loses something in its encoding, since it then has
// the name of another key.
func (f *EntryFormat[K, V]) verifyKey(key K) error {
	if !f.Keys.mayChange {
		return nil
	}
	return f.tryKey(key)
}

// tryKey is apart so that a plain key stays on the stack.
func (f *EntryFormat[K, V]) tryKey(key K) error {
	if _, err := f.Keys.Append(nil, &key); err != nil {
		return fmt.Errorf("xfetch: the key cannot be encoded for the shared tier: %w", err)
	}
	return nil
}

func appendUint64(dst []byte, n uint64) []byte {
	return binary.BigEndian.AppendUint64(append(dst, msgpcode.Uint64), n)
}
