package redistier

import (
	"fmt"
	"slices"
)

// allPartitions lists their numbers.
var allPartitions = func() (all []int) {
	for i := range partitions {
		all = append(all, i)
	}
	return all
}()

// everywhere is the calls that reach every partition: one if a single server has them all,
// or else one for each.
func (s *session) everywhere(in func(partitions []int) *call) (calls []*call) {
	if s.oneServer.Load() {
		return []*call{in(allPartitions)}
	}
	for one := range slices.Chunk(allPartitions, 1) {
		calls = append(calls, in(one))
	}
	return calls
}

// probe checks that a master answers for each partition, and finds out whether one call
// can reach them all.
//
// A client's type does not tell: a proxy may look like one server, and either refuse a
// script whose keys lie apart, or run it where the first is. So one call leaves a mark in
// every partition, and a call to each looks for it.
func (s *session) probe() error {
	marks, looks := make([]string, len(partitions)), make([]*call, len(partitions))
	for i := range marks {
		marks[i] = fmt.Sprint(s.keys.probe(i), s.node)
		looks[i] = s.itemCall([]string{s.keys.guards[i], marks[i]}, "probe")
	}
	if _, isCluster := s.client.(cluster); !isCluster {
		mark := s.itemCall(marks, "mark")
		mark.mayBeRefused = true
		if err := s.upkeep.run(mark); err != nil && !isReply(err) {
			return err
		}
	}
	if err := s.upkeep.run(looks...); err != nil {
		return err
	}
	s.oneServer.Store(!slices.ContainsFunc(looks, func(c *call) bool { return c.reply != int64(1) }))
	return nil
}
