package sim

import "time"

// agenda is a min-heap of times, each with a key where one is needed. It is on
// the path of every read and load, where container/heap would box each item.
type agenda []appointment

type appointment struct {
	at  time.Duration
	key key
}

func (a *agenda) push(item appointment) {
	h := append(*a, item)
	i := len(h) - 1
	for ; i > 0 && item.at < h[(i-1)/2].at; i = (i - 1) / 2 {
		h[i] = h[(i-1)/2]
	}
	h[i], *a = item, h
}

func (a *agenda) pop() {
	last := (*a)[len(*a)-1]
	if *a = (*a)[:len(*a)-1]; len(*a) > 0 {
		a.replaceFirst(last)
	}
}

func (a *agenda) replaceFirst(item appointment) {
	h, i := *a, 0
	for child := 1; child < len(h); i, child = child, 2*child+1 {
		if child+1 < len(h) && h[child+1].at < h[child].at {
			child++
		}
		if item.at <= h[child].at {
			break
		}
		h[i] = h[child]
	}
	h[i] = item
}
