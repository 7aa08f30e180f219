package xfetch_test

import (
	"errors"
	"slices"
	"time"

	"github.com/xfetch/xfetch/xfetch"
)

// model is the cache as its documentation describes it, in plain maps. Time moves
// in whole seconds, which is longer than any back-off.
type model struct {
	opts     textOptions
	now      time.Duration
	entries  map[string]*modelEntry
	current  map[string]*modelLoad
	failures map[string]modelFailure
	dropped  []string // every tag deleted so far
}

type modelEntry struct {
	value                         string
	notFound, anyTag              bool // the second: any deleted tag may be its own
	tags                          []string
	expiry, revalidate, onFailure time.Duration // the last two are the ends of stale windows
	born, release                 time.Duration
	bookers                       []*modelCall // the calls whose loaders may refresh it with no read
}

type modelFailure struct {
	inARow int
	at     time.Duration
}

type modelLoad struct {
	*heldLoad
	began      time.Duration
	dropsSeen  int
	replaces   *modelEntry
	oldTags    []string
	anyTag     bool // as the entry that it replaces, or its result, has
	forReload  bool
	booked     bool
	personal   bool       // a reload, or the load of a reader who waited for a private result
	batched    bool       // it goes through LoadMany
	batch      *heldBatch // once it has
	leader     *modelCall // nil in the background
	waiters    []*modelCall
	isFinished bool
}

// modelCall is a caller, with what the model says it must get.
type modelCall struct {
	*call
	key       string
	dropsSeen int
	batched   bool
	decided   bool
	wantValue string
	wantErr   error
}

func (c *modelCall) gets(e *modelEntry) {
	if c.decided, c.wantValue = true, e.value; e.notFound {
		c.wantValue, c.wantErr = "", xfetch.ErrNotFound
	}
}

func (m *model) live(key string) bool { return m.entries[key] != nil && m.now < m.entries[key].expiry }

func (m *model) revalidates(key string) bool {
	return m.entries[key] != nil && !m.live(key) && m.now < m.entries[key].revalidate
}

func (m *model) backsOff(key string) bool {
	return m.failures[key].inARow >= 3 && m.failures[key].at == m.now
}

func (m *model) mayRefresh(key string) bool { return m.current[key] == nil && !m.backsOff(key) }

// fallBack answers a caller whose load failed.
func (m *model) fallBack(c *modelCall, err error) {
	if e := m.entries[c.key]; e != nil && !e.notFound && m.now < e.onFailure {
		c.gets(e)
	} else {
		c.decided, c.wantErr = true, err
	}
}

func (m *model) invalidate(key string) {
	delete(m.entries, key)
	delete(m.current, key)
	delete(m.failures, key)
}

func (m *model) deleteTag(tag string) {
	m.dropped = append(m.dropped, tag)
	for key, e := range m.entries {
		if slices.Contains(e.tags, tag) || e.anyTag {
			m.invalidate(key)
		}
	}
}

// hasDroppedTag reports whether one of a load's tags is among the first n deleted, and was
// deleted after the load began.
func (m *model) hasDroppedTag(l *modelLoad, tags []string, n int) bool {
	return slices.ContainsFunc(m.dropped[l.dropsSeen:max(n, l.dropsSeen)], func(tag string) bool {
		return l.anyTag || slices.Contains(tags, tag) || slices.Contains(l.oldTags, tag)
	})
}

// newEntry takes life as the time to Result.Expires, if that is set.
func (m *model) newEntry(r textResult, life time.Duration, notFound bool) *modelEntry {
	e := &modelEntry{value: r.Value, notFound: notFound, tags: r.Tags, born: m.now}
	switch {
	case !r.Expires.IsZero():
	case notFound:
		life = m.opts.NotFoundTTL
	default:
		life = m.opts.TTL
	}
	e.expiry = m.now + life
	e.revalidate, e.onFailure, e.release = e.expiry, e.expiry, e.expiry
	if !notFound {
		own := func(own, option time.Duration) time.Duration {
			if own == 0 {
				return option
			}
			return max(own, 0)
		}
		e.revalidate += own(r.StaleWhileRevalidate, m.opts.StaleWhileRevalidate)
		e.onFailure += own(r.StaleIfError, m.opts.StaleIfError)
		e.release = max(e.revalidate, e.onFailure, e.expiry+r.Keep)
	}
	return e
}

// setTTL shortens the lives that the old TTL allowed and the new one does not.
func (m *model) setTTL(ttl time.Duration) {
	for key, e := range m.entries {
		if life := e.expiry - e.born; !e.notFound && ttl < life && life <= m.opts.TTL {
			cut := life - ttl
			e.expiry, e.revalidate, e.onFailure, e.release = e.expiry-cut, e.revalidate-cut, e.onFailure-cut, e.release-cut
		}
		if e.release <= m.now {
			delete(m.entries, key)
		}
	}
	m.opts.TTL = ttl
}

// finish applies the end of a load, and returns the waiters that must read again.
func (m *model) finish(l *modelLoad, r textResult, life time.Duration, err error) (again []*modelCall) {
	l.isFinished = true
	if l.forReload || l.batched { // these loaders name no tags
		r.Tags = l.oldTags
	}
	notFound := errors.Is(err, xfetch.ErrNotFound)
	failed := err != nil && !notFound && !r.Private
	e := m.newEntry(r, life, notFound)
	e.anyTag = notFound && !l.forReload && !l.batched && len(r.Tags) == 0
	l.anyTag = l.anyTag || e.anyTag
	outdatesOld := l.forReload && (err == nil || notFound) && l.replaces != nil && m.entries[l.key] == l.replaces
	if m.current[l.key] == l || outdatesOld {
		if m.current[l.key] == l {
			delete(m.current, l.key)
		}
		if err == nil || notFound {
			delete(m.failures, l.key)
		}
		useful := e.expiry > m.now || !notFound && e.expiry+max(r.StaleWhileRevalidate, r.StaleIfError, r.Keep) > m.now
		switch {
		case r.Private:
		case failed:
			m.failures[l.key] = modelFailure{m.failures[l.key].inARow + 1, m.now}
		default:
			if delete(m.entries, l.key); useful && !r.NoStore && !m.hasDroppedTag(l, r.Tags, len(m.dropped)) {
				m.entries[l.key] = e
			}
		}
	}
	for _, c := range l.waiters {
		switch {
		case r.Private && c != l.leader, c != l.leader && m.hasDroppedTag(l, r.Tags, c.dropsSeen):
			again = append(again, c)
		case err == nil:
			c.gets(e)
		case failed && (!l.forReload || c != l.leader):
			m.fallBack(c, err)
		default:
			c.decided, c.wantErr = true, err
		}
	}
	return again
}
