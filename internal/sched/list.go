package sched

// A ticket is in up to two lists at once, one of each kind.
const (
	byDeadline = iota
	byNeed     // queued, or else abandoned
)

type link struct {
	in         *list
	prev, next *Ticket
}

// list is linked through its tickets, so that a load allocates nothing for it.
type list struct {
	kind           int
	oldest, newest *Ticket
}

func (l *list) has(t *Ticket) bool { return t.links[l.kind].in == l }

func (l *list) push(t *Ticket) {
	t.links[l.kind] = link{in: l, prev: l.newest}
	if l.newest == nil {
		l.oldest = t
	} else {
		l.newest.links[l.kind].next = t
	}
	l.newest = t
}

// unlink takes t out of its list of that kind, if it is in one.
func (t *Ticket) unlink(kind int) {
	at := t.links[kind]
	if at.in == nil {
		return
	}
	if at.prev == nil {
		at.in.oldest = at.next
	} else {
		at.prev.links[kind].next = at.next
	}
	if at.next == nil {
		at.in.newest = at.prev
	} else {
		at.next.links[kind].prev = at.prev
	}
	t.links[kind] = link{}
}
