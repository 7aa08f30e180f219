package engine

// growStack gives a new goroutine a stack of 8 KiB in one step. Growing it later means
// adjusting every frame by then, at each doubling, which is a third of a quick load.
//
//go:noinline
func growStack() {
	if never {
		var frame [4 << 10]byte // reserved on entry, and so not even cleared
		useFrame(&frame)
	}
}

var never bool

//go:noinline
func useFrame(*[4 << 10]byte) {}
