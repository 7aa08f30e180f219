package shard

import "github.com/xfetch/xfetch/entry"

// minDepartures is how many departed keys a table may remember, however few entries it has.
const minDepartures = 1 << 13

// departures remembers keys that expired or were deleted, in four bytes each, so that a miss
// can be counted by its cause. Evicted keys need no record here, because they leave ghosts.
// It grows on demand, to about as many keys as the shard holds, and then forgets the oldest.
//
//	bit  0     set if the key was deleted
//	bit  1     set in every record
//	bits 2-31  of the key's seeded hash, of which the lowest choose its set
type departures struct {
	sets [][4]uint32 // a power of two of them; the newest record of a set is first
}

const wasDeleted, departed = 1, 2

func (d *departures) setOf(record uint32) *[4]uint32 { return &d.sets[int(record>>2)&(len(d.sets)-1)] }

// add needs a key that has no record.
func (d *departures) add(seeded uint64, deleted bool, limit int) {
	record := uint32(seeded)<<2 | departed
	if deleted {
		record |= wasDeleted
	}
	switch size := 4 * len(d.sets); {
	case size == 0 || size < limit && d.setOf(record)[3] != 0:
		d.resize(max(1, 2*len(d.sets)))
	case size/2 >= limit && len(d.sets) > 1:
		d.resize(len(d.sets) / 2)
	}
	d.push(record)
}

func (d *departures) push(record uint32) {
	set := d.setOf(record)
	*set = [4]uint32{record, set[0], set[1], set[2]}
}

func (d *departures) resize(sets int) {
	old := d.sets
	d.sets = make([][4]uint32, sets)
	for _, set := range old {
		for way := len(set) - 1; way >= 0; way-- {
			if set[way] != 0 {
				d.push(set[way])
			}
		}
	}
}

// find returns the key's record and those after it in its set, or nil.
func (d *departures) find(seeded uint64) []uint32 {
	if len(d.sets) == 0 {
		return nil
	}
	want := uint32(seeded)<<2 | departed
	set := d.setOf(want)
	for way, record := range set {
		if record&^wasDeleted == want {
			return set[way:]
		}
	}
	return nil
}

func (d *departures) forget(seeded uint64) {
	if records := d.find(seeded); records != nil {
		records[copy(records, records[1:])] = 0
	}
}

func (s *Shard[K, V]) noteDeparture(seeded uint64, e *entry.Entry[K, V], why Removal) {
	s.departures.add(seeded, why != Expired || e.Extra().Invalidated, max(s.Len(), minDepartures/len(s.table.shards)))
}

// ForgetDepartures gives back their memory.
func (s *Shard[K, V]) ForgetDepartures() { s.departures = departures{} }

// WhyAbsent returns how a key that has no entry last left: Evicted, Expired or Deleted. It
// reports false if the shard never held the key, or has forgotten it.
func (s *Shard[K, V]) WhyAbsent(key K, hash uint64) (_ Removal, known bool) {
	switch records := s.departures.find(s.table.index.hasher.seeded(&key)); {
	case records == nil:
		return Evicted, s.policy.ghosts.has(hash)
	case records[0]&wasDeleted != 0:
		return Deleted, true
	}
	return Expired, true
}
