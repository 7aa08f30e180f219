// Package trace reads the keys of real traffic, for a benchmark to replay.
package trace

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"os"
)

// Keys returns the lines of a gzipped file, or nil if path is empty.
func Keys(path string) (keys []string, err error) {
	if path == "" {
		return nil, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := gzip.NewReader(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	lines := bufio.NewScanner(text)
	for lines.Scan() {
		keys = append(keys, lines.Text())
	}
	return keys, lines.Err()
}
