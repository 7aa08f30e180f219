package accesslog

import (
	"net/url"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
	"unsafe"

	"github.com/cespare/xxhash/v2"

	"github.com/xfetch/xfetch/internal/chunked"
)

// splitRequestLine splits "GET /path HTTP/1.1". For anything else the method is "".
func splitRequestLine(s string) (method, target string) {
	if s == "" || s[0] == '/' {
		return "", s
	}
	method, target, _ = strings.Cut(s, " ")
	if !isMethod(method) {
		return "", s
	}
	if i := strings.LastIndexByte(target, ' '); i >= 0 && strings.HasPrefix(target[i:], " HTTP/") {
		return method, target[:i]
	}
	if strings.HasPrefix(target, "/") || strings.Contains(target, "://") {
		return method, target
	}
	return "", s
}

func isMethod(s string) bool {
	for i := range len(s) {
		if !isLetter(s[i]) {
			return false
		}
	}
	return s != ""
}

// splitURL splits a whole URL. For anything else the host is "".
func splitURL(s string) (host, target string) {
	if s == "" || s[0] == '/' {
		return "", s
	}
	scheme, rest, ok := strings.Cut(s, "://")
	if !ok || !isMethod(scheme) {
		return "", s
	}
	end := strings.IndexAny(rest, "/?")
	if end < 0 {
		return rest, "/"
	} else if rest[end] == '?' {
		return rest[:end], "/" + rest[end:]
	}
	return rest[:end], rest[end:]
}

// appendKey appends the host, path and query that a cache would key on.
func appendKey(key []byte, host, target, query string) []byte {
	if !absent(host) {
		key = appendPrintable(key, strings.ToLower(strings.TrimSuffix(strings.TrimSuffix(host, ":443"), ":80")))
		if target[0] != '/' {
			key = append(key, ' ')
		}
	}
	key = appendPrintable(key, target)
	if query = strings.TrimPrefix(query, "?"); !absent(query) && !strings.Contains(target, "?") {
		key = appendPrintable(append(key, '?'), query)
	}
	return key
}

// appendPrintable percent-encodes what could disturb a terminal or is not UTF-8.
func appendPrintable(key []byte, s string) []byte {
	for {
		plain := 0
		for plain < len(s) && s[plain]-' ' <= '~'-' ' {
			plain++
		}
		if plain == len(s) {
			return append(key, s...)
		}
		r, size := utf8.DecodeRuneInString(s[plain:])
		if unicode.IsPrint(r) && r != utf8.RuneError {
			plain, size = plain+size, 0
		}
		key, s = append(append(key, s[:plain]...), url.PathEscape(s[plain:plain+size])...), s[plain+size:]
	}
}

// The names of ten million keys could fill a gigabyte, and a report shows only
// busy ones. So past the first budget, a key gets its name on its second read,
// and past the second budget not at all.
const (
	firstReadNameBytes  = 32 << 20
	secondReadNameBytes = 128 << 20

	nameBlockBytes = 256 << 10
)

// keyTable numbers keys by their 64-bit hashes. Among ten million keys, the
// chance that any two are taken for one is three in a million.
//
// It is an open-addressed table and not a map, which takes twice the memory.
type keyTable struct {
	slots  []uint32 // a key's number plus one, or 0; the length is a power of two
	hashes chunked.List[uint64]
	named  []bool

	names     chunked.List[keyName]
	text      []byte // the block that the next name is copied to
	nameBytes int
}

type keyName struct {
	key  uint32
	name string
}

func (t *keyTable) number(key []byte) uint32 {
	if t.hashes.Len() >= len(t.slots)/3*2 {
		t.grow()
	}
	hash := xxhash.Sum64(key)
	mask := uint64(len(t.slots) - 1)
	i := hash & mask
	for t.slots[i] != 0 && *t.hashes.At(int(t.slots[i] - 1)) != hash {
		i = (i + 1) & mask
	}
	budget := secondReadNameBytes
	if t.slots[i] == 0 {
		t.hashes.Append(hash)
		t.named = append(t.named, false)
		t.slots[i], budget = uint32(t.hashes.Len()), firstReadNameBytes
	}
	number := t.slots[i] - 1
	if !t.named[number] && t.nameBytes < budget {
		t.named[number] = true
		t.names.Append(keyName{number, t.keep(key)})
		t.nameBytes += len(key) + int(unsafe.Sizeof(keyName{}))
	}
	return number
}

func (t *keyTable) grow() {
	t.slots = make([]uint32, max(2*len(t.slots), 1024))
	mask := uint64(len(t.slots) - 1)
	for number := range t.hashes.Len() {
		i := *t.hashes.At(number) & mask
		for t.slots[i] != 0 {
			i = (i + 1) & mask
		}
		t.slots[i] = uint32(number + 1)
	}
}

// keep copies name, which is not empty, into a block that is only appended to.
func (t *keyTable) keep(name []byte) string {
	if len(name) > cap(t.text)-len(t.text) {
		t.text = make([]byte, 0, max(len(name), nameBlockBytes))
	}
	start := len(t.text)
	t.text = append(t.text, name...)
	return unsafe.String(&t.text[start], len(name))
}

// renumber numbers the keys of requests in order of first use, and returns their names.
func (t *keyTable) renumber(requests []Request) []string {
	// The slots have done their job, and there is one for every key.
	renumbered, used := t.slots, uint32(0)
	clear(renumbered)
	for i := range requests {
		next := &renumbered[requests[i].Key]
		if *next == 0 {
			used++
			*next = used
		}
		requests[i].Key = *next - 1
	}
	keys := make([]string, used)
	for i := range t.names.Len() {
		if n := t.names.At(i); renumbered[n.key] != 0 {
			keys[renumbered[n.key]-1] = n.name
		}
	}
	var buffer [16]byte
	for i := range keys {
		if keys[i] == "" {
			keys[i] = t.keep(strconv.AppendInt(append(buffer[:0], '#'), int64(i), 10))
		}
	}
	return keys
}
