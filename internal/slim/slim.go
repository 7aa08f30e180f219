// Package slim gives back the memory of maps, which Go never shrinks.
package slim

import "maps"

// small is a size at which a map is not worth rebuilding.
const small = 8

// Delete removes key from m, and returns the map to use from then on: a new one,
// once m has shrunk to a quarter of its peak. The caller keeps peak beside the map.
func Delete[K comparable, V any](m map[K]V, key K, peak *int) map[K]V {
	*peak = max(*peak, len(m))
	if delete(m, key); *peak <= small || len(m) >= *peak/4 {
		return m
	}
	*peak = len(m)
	return maps.Collect(maps.All(m))
}
