package shard

import "github.com/xfetch/xfetch/entry"

// tagIndex lists a shard's entries by tag. Each tag leads to the head of a doubly linked
// list, whose links lie in the entries' terms. So an entry joins a list with one lookup
// and leaves it with none, and the index holds nothing for entries that have left.
type tagIndex map[string]*entry.TagLink

func (x *tagIndex) add(l *entry.Life) {
	links := l.TagLinks()
	for i, tag := range l.Tags() {
		link, head := &links[i], (*x)[tag]
		switch {
		case head == nil:
			if *x == nil {
				*x = tagIndex{}
			}
			*link, (*x)[tag] = entry.TagLink{Entry: l}, link
		case head.Entry == l || head.Next != nil && head.Next.Entry == l:
			*link = entry.TagLink{} // the entry names this tag twice
		default: // behind the head, so that the map need not change
			*link = entry.TagLink{Entry: l, Prev: head, Next: head.Next}
			if head.Next = link; link.Next != nil {
				link.Next.Prev = link
			}
		}
	}
}

func (x tagIndex) remove(l *entry.Life) {
	links := l.TagLinks()
	for i, tag := range l.Tags() {
		link := links[i]
		switch {
		case link.Entry == nil:
		case link.Prev != nil:
			link.Prev.Next = link.Next
		case link.Next != nil:
			x[tag] = link.Next
		default:
			delete(x, tag)
		}
		if link.Next != nil {
			link.Next.Prev = link.Prev
		}
		links[i] = entry.TagLink{}
	}
}

// replace lists next in the place of old. If they share their terms, they share their links.
func (x *tagIndex) replace(old, next *entry.Life) {
	if old.Extra().Terms != next.Extra().Terms {
		x.remove(old)
		x.add(next)
		return
	}
	links := next.TagLinks()
	for i := range links {
		if links[i].Entry != nil {
			links[i].Entry = next
		}
	}
}

// Tagged returns the shard's entries that carry tag.
func (s *Shard[K, V]) Tagged(tag string) (entries []*entry.Entry[K, V]) {
	for link := s.tagged[tag]; link != nil; link = link.Next {
		entries = append(entries, entry.Of[K, V](link.Entry))
	}
	return entries
}
