package entry

import (
	"slices"
	"sync/atomic"
	"time"
	"unsafe"
)

// Extra is what only some entries have. Every entry of a fleet has one, so it is
// kept to 32 bytes, and what is rarer still stands in Terms.
type Extra struct {
	Weight   int64  // its share of a bound on bytes
	Terms    *Terms // nil if they are all zero
	Name     uint64 // part of the hash by which a fleet knows its key, or 0
	Version  uint32 // of its copy in a shared tier, or 0
	NotFound bool   // the origin has no value for the key
	// Invalidated marks a value that was made to expire, and did not run out.
	Invalidated bool
}

// Terms are what a loader may say about a value.
type Terms struct {
	Tags []string
	Windows
	Err error // with NotFound: the error that a read gets

	links []TagLink // one for each tag
}

// TagLink is an entry's place among those with one tag. It belongs to package shard, whose
// lock guards it.
type TagLink struct {
	Entry      *Life // nil if it is in no list
	Prev, Next *TagLink
}

// Windows are the times past expiry for which an entry is still of use.
// For the stale windows, zero means the cache's own and negative means none.
type Windows struct {
	StaleWhileRevalidate time.Duration
	StaleIfError         time.Duration
	Keep                 time.Duration
}

// With returns x with those terms.
func (x Extra) With(terms Terms) Extra {
	switch {
	case len(terms.Tags) == 1:
		// The usual case takes one allocation, and so one trip to memory when it is replaced.
		one := &struct {
			Terms
			tags [1]string
			link [1]TagLink
		}{Terms: terms, tags: [1]string(terms.Tags)}
		one.Tags, one.links, x.Terms = one.tags[:], one.link[:], &one.Terms
	case len(terms.Tags) > 0 || terms.Windows != (Windows{}) || terms.Err != nil:
		x.Terms = new(terms)
		x.Terms.links = make([]TagLink, len(terms.Tags))
	default:
		x.Terms = nil
	}
	return x
}

// WithTermsLike is With for an entry that will replace old, which has the same key or is
// nil. Most new values keep their tags, and the two entries then share their terms.
func (x Extra) WithTermsLike(old *Life, terms Terms) Extra {
	if old != nil && terms.Err == nil {
		if had := old.Extra().Terms; had != nil && had.Err == nil && had.Windows == terms.Windows && slices.Equal(had.Tags, terms.Tags) {
			x.Terms = had
			return x
		}
	}
	return x.With(terms)
}

// Extended is the memory of an entry that has an Extra. The Extra lies right in front of
// it, where it needs neither an allocation nor a pointer, which every entry would pay for.
type Extended[K comparable, V any] struct {
	extra Extra
	_     [0]atomic.Int64 // the strictest alignment, so that the offset is the same for any K and V
	entry Entry[K, V]
}

// hasExtra marks the Life of an Extended.
const hasExtra = 1 << 31

// Init returns the entry of a zero x. A copy of that entry's Life is not valid.
func (x *Extended[K, V]) Init(extra Extra) *Entry[K, V] {
	x.extra, x.entry.deltaBits = extra, hasExtra
	return &x.entry
}

// HasExtra reports whether Extra may be other than zero.
func (l *Life) HasExtra() bool { return l.deltaBits&hasExtra != 0 }

var noExtra Extra

// Extra returns what only some entries have, which the caller must not change.
func (l *Life) Extra() *Extra {
	if !l.HasExtra() {
		return &noExtra
	}
	return (*Extra)(unsafe.Add(unsafe.Pointer(l), -int(unsafe.Offsetof(Extended[bool, bool]{}.entry))))
}

// Weight returns the entry's share of a bound on bytes.
func (l *Life) Weight() int64 { return l.Extra().Weight }

// Terms returns what the entry's loader said about it.
func (l *Life) Terms() Terms { return *l.terms() }

var noTerms Terms

func (l *Life) terms() *Terms {
	if terms := l.Extra().Terms; terms != nil {
		return terms
	}
	return &noTerms
}

// Tags returns the entry's tags, which the caller must not change.
func (l *Life) Tags() []string { return l.terms().Tags }

// TagLinks returns a link for each of Tags.
func (l *Life) TagLinks() []TagLink { return l.terms().links }

// Name returns the entry's name in a fleet, or 0.
func (l *Life) Name() uint64 { return l.Extra().Name }

// NotFound reports whether the entry records that its key has no value.
func (l *Life) NotFound() bool { return l.Extra().NotFound }
