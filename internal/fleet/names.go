package fleet

import (
	"encoding/binary"
	"fmt"
	"sync"

	"github.com/xfetch/xfetch/internal/core"
	"github.com/xfetch/xfetch/internal/own"
	"github.com/xfetch/xfetch/internal/tier"
)

// name returns the hash by which the other nodes know a key.
func (n *Node[K, V]) name(key K) (tier.Name, error) {
	name, err := tier.NameOf(n.Format.Keys, key)
	if err != nil {
		return name, fmt.Errorf("xfetch: the key cannot be encoded for the shared tier: %w", err)
	}
	return name, nil
}

// shortName is the part of a name that an entry keeps. Keys that share one are
// deleted together, which costs a load at worst.
func shortName(name tier.Name) uint64 { return max(binary.LittleEndian.Uint64(name[:]), 1) }

// label lets an outcome's entry be found by name, and compared with the tier's.
func label[V any](out *core.Outcome[V], name tier.Name, version tier.Version) {
	out.Name, out.Version = shortName(name), version
}

// watchList finds, by name, the keys that may have no entry and yet must hear of an
// invalidation: those being loaded or restored. A key is listed before the tier is
// asked for it, so either the answer or the message tells of any invalidation.
type watchList[K comparable] struct {
	mu   sync.Mutex
	keys map[tier.Name]watchedKey[K]
	peak int // of keys
}

type watchedKey[K comparable] struct {
	key   K
	times int // that it was added and not removed
}

func (w *watchList[K]) add(name tier.Name, key K) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.keys[name] = watchedKey[K]{key, w.keys[name].times + 1}
}

func (w *watchList[K]) remove(names ...tier.Name) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, name := range names {
		if listed := w.keys[name]; listed.times > 1 {
			w.keys[name] = watchedKey[K]{listed.key, listed.times - 1}
		} else {
			w.keys = own.DeleteAndShrink(w.keys, name, &w.peak)
		}
	}
}

func (w *watchList[K]) find(name tier.Name) (key K, ok bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	listed, ok := w.keys[name]
	return listed.key, ok
}

func (w *watchList[K]) all() (keys []K) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, listed := range w.keys {
		keys = append(keys, listed.key)
	}
	return keys
}
