package httpcache

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/xfetch/xfetch/httpcache/internal/rfc"
	stored "github.com/xfetch/xfetch/internal/codec"
)

const recordVersion = 1

// record is a response as a snapshot or the shared tier holds it. Its names
// are a stored format.
type record struct {
	Version int `msgpack:"v"`

	Vary       []string `msgpack:"vary,omitempty"` // only an index has these two
	Generation string   `msgpack:"generation,omitempty"`

	Status               int                 `msgpack:"status,omitempty"`
	Header               map[string][]string `msgpack:"header,omitempty"`
	Body                 []byte              `msgpack:"body,omitempty"`
	Lifetime             time.Duration       `msgpack:"lifetime,omitempty"`
	StaleWhileRevalidate time.Duration       `msgpack:"swr,omitempty"`
	StaleIfError         time.Duration       `msgpack:"sie,omitempty"`
	Age                  time.Duration       `msgpack:"age,omitempty"`
	Loaded               time.Time           `msgpack:"loaded,omitempty"`
	Public               bool                `msgpack:"public,omitempty"`
	Credentialed         bool                `msgpack:"credentialed,omitempty"`
	TagBytes             int                 `msgpack:"tag_bytes,omitempty"`

	// Earlier releases left some of these out: see Cache.upgrade.
	LoadTime time.Duration `msgpack:"load_time,omitempty"`
	Prefixed bool          `msgpack:"prefixed,omitempty"`
	Basis    *basis        `msgpack:"basis,omitempty"`
}

// codec's name is in the fingerprint of what is stored. Changing it orphans every snapshot.
type codec struct {
	stored.Lossless
	cache *Cache
}

func (c codec) Marshal(s *response) ([]byte, error) {
	options := &c.cache.options
	r := record{
		Version: recordVersion, Status: s.status, Header: s.header(), Body: s.body,
		Lifetime: s.reuse.Lifetime, StaleWhileRevalidate: s.reuse.StaleWhileRevalidate, StaleIfError: s.reuse.StaleIfError,
		Age: s.age, Loaded: s.loaded, Public: s.reuse.Public, Credentialed: s.credentialed, TagBytes: s.tagBytes,
		LoadTime: s.loadTime, Prefixed: !s.unprefixed,
		Basis: &basis{OneUser: s.oneUser, Ruled: s.ruled, CredentialHeaders: options.CredentialHeaders, UserKey: options.UserKey != nil},
	}
	if s.index != nil {
		r.Vary, r.Generation = s.index.Fields, s.index.Generation
	}
	return msgpack.Marshal(&r)
}

func (c codec) Unmarshal(data []byte) (*response, error) {
	var r record
	if err := msgpack.Unmarshal(data, &r); err != nil {
		return nil, fmt.Errorf("httpcache: reading a stored response: %w", err)
	}
	if r.Version != recordVersion {
		return nil, fmt.Errorf("httpcache: a stored response has version %d, and this release reads %d", r.Version, recordVersion)
	}
	c.cache.upgrade(&r)
	s := &response{
		status: r.Status, body: r.Body, age: r.Age, loaded: r.Loaded, tagBytes: max(r.TagBytes, 0), loadTime: r.LoadTime,
		credentialed: r.Credentialed, oneUser: r.Basis.OneUser, ruled: r.Basis.Ruled, unprefixed: !r.Prefixed,
	}
	switch {
	case len(r.Vary) > 0:
		s.index = &index{Fields: r.Vary, Generation: r.Generation}
	case r.Status < http.StatusOK || r.Status > maxStatus:
		return nil, errors.New("httpcache: a stored response has no valid status")
	default:
		if err := c.cache.review(&r); err != nil {
			return nil, err
		}
	}
	s.reuse = rfc.Terms{Lifetime: r.Lifetime, StaleWhileRevalidate: r.StaleWhileRevalidate, StaleIfError: r.StaleIfError, Public: r.Public}
	s.setHeader(r.Header)
	return s, nil
}

// maxStatus is the highest code that net/http will write.
const maxStatus = 999
