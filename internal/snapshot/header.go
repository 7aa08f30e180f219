package snapshot

import (
	"bytes"
	"fmt"
	"reflect"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/xfetch/xfetch/internal/codec"
)

// version is the format that is written. Every earlier one must still be read.
const version = 1

// Origin is the cache that a snapshot was taken of.
type Origin struct {
	Time             time.Time // the moment that the records' times are relative to
	TTL, NotFoundTTL time.Duration
}

// Format reads and writes the snapshots of a cache with keys K and values V.
type Format[K comparable, V any] struct{ *codec.EntryFormat[K, V] }

// NewFormat refuses a type that has no codec and would not come back whole.
func NewFormat[K comparable, V any](keyCodec codec.Codec[K], valueCodec codec.Codec[V]) (Format[K, V], error) {
	entries, err := codec.NewEntryFormat(keyCodec, valueCodec)
	return Format[K, V]{entries}, err
}

func (f Format[K, V]) appendHeader(dst []byte, o Origin) ([]byte, error) {
	buf := bytes.NewBuffer(dst)
	err := msgpack.NewEncoder(buf).EncodeMulti(version, f.Keys.Fingerprint(), f.Values.Fingerprint(), o.Time, o.TTL, o.NotFoundTTL, f.Layout())
	return buf.Bytes(), err
}

func (f Format[K, V]) decodeHeader(payload []byte) (o Origin, err error) {
	in := bytes.NewReader(payload)
	dec := msgpack.NewDecoder(in)
	var written, keys, values, layout uint64
	err = dec.Decode(&written)
	if written > version {
		return o, fmt.Errorf("the snapshot has format version %d, which is newer than this release reads (up to %d)", written, version)
	}
	switch {
	case err != nil || written == 0 || dec.DecodeMulti(&keys, &values, &o.Time, &o.TTL, &o.NotFoundTTL) != nil,
		in.Len() > 0 && dec.Decode(&layout) != nil: // the first release wrote no layout
		return o, fmt.Errorf("%w: its header is malformed", errCorrupt)
	case !f.Keys.Reads(keys):
		return o, mismatch[K]("key")
	case !f.Values.Reads(values):
		return o, mismatch[V]("value")
	case !f.ReadsLayout(layout):
		return o, fmt.Errorf("the struct tags or inner fields of %v or %v have changed since the snapshot, and their codec or methods may read those", reflect.TypeFor[K](), reflect.TypeFor[V]())
	}
	return o, nil
}

func mismatch[T any](role string) error {
	return fmt.Errorf("the snapshot has another %s type than %v, or that type's fields or codec have changed since", role, reflect.TypeFor[T]())
}
