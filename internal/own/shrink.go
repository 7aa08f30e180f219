package own

import "maps"

// smallMap is a size at which a map is not worth rebuilding.
const smallMap = 8

// DeleteAndShrink removes key from m, and returns the map to use from then on. Go never shrinks a map, so that is a new one
// once m has shrunk to a quarter of its peak. The caller keeps peak beside the map.
func DeleteAndShrink[K comparable, V any](m map[K]V, key K, peak *int) map[K]V {
	*peak = max(*peak, len(m))
	if delete(m, key); *peak <= smallMap || len(m) >= *peak/4 {
		return m
	}
	*peak = len(m)
	return maps.Collect(maps.All(m))
}
