package xfetch

func NewWithHash[K comparable, V any](opts Options[K, V], hash func(K) uint64) (*Cache[K, V], error) {
	return newCache(opts, hash)
}

func (c *Cache[K, V]) Check(currentFlights int) error { return c.core.Check(currentFlights) }

func (c *Cache[K, V]) Holds(key K) bool { return c.core.Holds(key) }
