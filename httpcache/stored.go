package httpcache

import (
	"maps"
	"net/http"
	"slices"
	"time"
)

// StoredResponse describes one response in this node's memory. It has nothing of the
// body, or of the request that fetched it.
type StoredResponse struct {
	Status    int
	Bytes     int // of the body
	Age       time.Duration
	ExpiresIn time.Duration // not above zero if it is stale, or was soft-purged
	// StaleWhileRevalidate and StaleIfError are its stale windows.
	StaleWhileRevalidate, StaleIfError time.Duration
	// Public is set if requests with credentials may be given it, and PerUser if only one user's may.
	Public, PerUser bool
	// Header has those of its fields that say how it is cached, and which variant it is.
	Header http.Header
}

var describedFields = []string{
	"Cache-Control", "Cdn-Cache-Control", "Expires", "Date", "Etag", "Last-Modified", "Vary",
	"Cache-Tag", "Surrogate-Key", "Cache-Groups", "Content-Type", "Content-Encoding", "Content-Language",
}

// Stored describes up to limit of the responses that a purge of s would drop from this node, with
// the newest first, and counts them all. A URL has one for each variant, user and request body.
// It is no read, and asks no other node.
func (c *Cache) Stored(s Selection, limit int) (newest []StoredResponse, total int, _ error) {
	tags, err := c.tagsOf(s)
	if err != nil {
		return nil, 0, err
	}
	found := c.responsesWith(tags)
	for _, key := range slices.SortedFunc(maps.Keys(found), func(a, b string) int { return found[b].loaded.Compare(found[a].loaded) }) {
		if len(newest) >= limit {
			break
		}
		if info, ok := c.engine.Inspect(key); ok {
			newest = append(newest, found[key].describe(info.Age, info.ExpiresIn))
		}
	}
	return newest, len(found), nil
}

func (s *response) describe(held, expiresIn time.Duration) StoredResponse {
	h := s.header()
	maps.DeleteFunc(h, func(name string, _ []string) bool { return !slices.Contains(describedFields, name) })
	return StoredResponse{
		Status: s.status, Bytes: len(s.body), Age: s.age + held, ExpiresIn: expiresIn,
		StaleWhileRevalidate: s.reuse.StaleWhileRevalidate, StaleIfError: s.reuse.StaleIfError,
		Public: s.reuse.Public, PerUser: s.oneUser, Header: h,
	}
}
