package xfetch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/xfetch/xfetch/entry"
	"github.com/xfetch/xfetch/internal/core"
	"github.com/xfetch/xfetch/internal/tier"
)

// remoteFormatVersion is part of the fingerprint, so that two releases with
// different formats keep their entries side by side.
const remoteFormatVersion = 1

var (
	errOtherFormat = errors.New("the entry is of another version or type")
	errChecksum    = errors.New("the entry is truncated or damaged")
)

// remoteFormat is how an entry travels: as the msgpack array
//
//	[version, fingerprint, own expiry, record, checksum]
//
// The checksum is the xxhash of all that comes before it. The record's age and
// time left are as they were when it was written; the tier knows what they are now.
type remoteFormat[K comparable, V any] struct {
	keys        *entry.Format[K]
	values      *entry.Format[V]
	fingerprint uint64
	header      []byte
}

const checksumSize = 1 + 8

func appendUint64(dst []byte, n uint64) []byte {
	return binary.BigEndian.AppendUint64(append(dst, msgpcode.Uint64), n)
}

func newRemoteFormat[K comparable, V any](keyCodec Codec[K], codec Codec[V]) (f remoteFormat[K, V], err error) {
	var keyErr, valueErr error
	f.keys, keyErr = entry.KeyFormat[K](keyCodec)
	f.values, valueErr = entry.ValueFormat[V](codec)
	if err := errors.Join(keyErr, valueErr); err != nil {
		return f, err
	}
	f.fingerprint = xxhash.Sum64(appendUint64(appendUint64([]byte{remoteFormatVersion}, f.keys.Fingerprint()), f.values.Fingerprint()))
	f.header = appendUint64([]byte{msgpcode.FixedArrayLow | 5, remoteFormatVersion}, f.fingerprint)
	return f, nil
}

func (f *remoteFormat[K, V]) name(key K) (tier.Name, error) {
	name, err := tier.NameOf(f.keys, key)
	if err != nil {
		return name, fmt.Errorf("xfetch: the key cannot be encoded for the shared tier: %w", err)
	}
	return name, nil
}

func (f *remoteFormat[K, V]) encode(rec *entry.Record[V], ownExpiry bool) ([]byte, error) {
	own := msgpcode.False
	if ownExpiry {
		own = msgpcode.True
	}
	data, err := f.values.AppendRecord(append(append(make([]byte, 0, 256), f.header...), own), rec)
	if err != nil {
		return nil, fmt.Errorf("xfetch: the value cannot be encoded for the shared tier: %w", err)
	}
	return appendUint64(data, xxhash.Sum64(data)), nil
}

func (f *remoteFormat[K, V]) decode(data []byte, rec *entry.Record[V]) (ownExpiry bool, err error) {
	end := len(data) - checksumSize
	if end <= len(f.header) || binary.BigEndian.Uint64(data[end+1:]) != xxhash.Sum64(data[:end]) {
		return false, errChecksum
	}
	body, ok := bytes.CutPrefix(data[:end], f.header)
	if !ok {
		return false, errOtherFormat
	}
	rest, err := f.values.DecodeRecord(body[1:], rec)
	if err == nil && len(rest) > 0 {
		err = entry.ErrCorrupt
	}
	return body[0] == msgpcode.True, err
}

// share fixes the expiry of a value or a not-found, and encodes it for the other nodes.
func (r *remote[K, V]) share(out *core.Outcome[V]) (tier.Result, error) {
	// In this order, a pause between the two readings can only shorten the life.
	realNow, now := time.Now(), r.cache.watch.Now()
	r.cache.core.FixExpiry(out, now)
	left := out.Expiry.Sub(now)
	data, err := r.format.encode(&entry.Record[V]{
		Value: out.Value, Delta: out.Took, Left: left, Tags: out.Tags, Windows: out.Windows, NotFound: out.Err != nil,
	}, out.OwnExpiry)
	if err != nil {
		r.session.Unusable(err)
		return tier.Result{Kind: tier.Withhold}, err
	}
	return tier.Result{Kind: tier.Share, Data: data, Tags: out.Tags, Expires: realNow.Add(left)}, nil
}

// adopt makes an outcome of another node's value, unless it is unreadable or has expired.
func (r *remote[K, V]) adopt(key K, name tier.Name, found tier.Answer) (out core.Outcome[V], ok bool) {
	c := r.cache
	var rec entry.Record[V]
	ownExpiry, err := r.format.decode(found.Data, &rec)
	if err != nil {
		r.session.Unusable(err)
		return out, false
	}
	now, realNow := c.watch.Now(), time.Now()
	out = core.Outcome[V]{
		Value: rec.Value, Took: rec.Delta, Tags: rec.Tags, Windows: rec.Windows, Remote: true,
		Age: max(realNow.Sub(found.Born), 0), Expiry: now.Add(found.Until.Sub(realNow)), OwnExpiry: ownExpiry, FixedExpiry: true,
	}
	if rec.NotFound {
		out.Err = ErrNotFound
	}
	if !ownExpiry { // the other node may have been deployed with a longer TTL
		out.Expiry = min(out.Expiry, now.Add(-out.Age).Add(c.core.TTL(rec.NotFound)))
	}
	if out.Expiry <= now && !found.Unkept {
		return out, false
	}
	c.weigh(key, &out)
	label(&out, name, found.Version)
	return out, true
}
