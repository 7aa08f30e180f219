package accesslog

import "runtime"

const (
	blockLen = 1 << 13

	largeLogRequests  = 2 << 20
	tidyEveryRequests = 1 << 19
)

// tidy collects garbage for a large log, whose heap the runtime would otherwise
// let double. It is quick, since little of that heap holds pointers.
func tidy(requests int) {
	if requests >= largeLogRequests {
		runtime.GC()
	}
}

// blocks is a list that grows without copying. A slice of ten million requests
// would leave several times its size behind as garbage.
type blocks[T any] struct {
	all []*[blockLen]T
	len int
}

func (b *blocks[T]) add(v T) {
	if b.len%blockLen == 0 {
		b.all = append(b.all, new([blockLen]T))
	}
	*b.at(b.len) = v
	b.len++
}

func (b *blocks[T]) at(i int) *T { return &b.all[uint(i)/blockLen][uint(i)%blockLen] }
