//go:build purego || !(amd64 || arm64)

package goroutine

import (
	"bytes"
	"runtime"
)

// Current returns the number in "goroutine 18 [running]:", which takes microseconds.
func Current() (id ID) {
	header := make([]byte, len("goroutine 18446744073709551615 "))
	number := bytes.Fields(header[:runtime.Stack(header, false)])[1]
	for _, digit := range number {
		id = 10*id + ID(digit-'0')
	}
	return id
}
