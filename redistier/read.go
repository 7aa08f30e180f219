package redistier

import (
	"context"
	"slices"

	"github.com/xfetch/xfetch/internal/tier"
)

// Read asks in one step for each partition which copies are current, and then fetches
// only the values that differ.
func (s *session) Read(ctx context.Context, copies []tier.Copy) []tier.Answer {
	answers := make([]tier.Answer, len(copies))
	var (
		toCompare [len(partitions)][]int
		toFetch   []int
	)
	for i, c := range copies {
		answers[i].Index = i
		if c.Version == 0 {
			toFetch = append(toFetch, i)
		} else {
			toCompare[partitionOf(c.Name)] = append(toCompare[partitionOf(c.Name)], i)
		}
	}
	// Until the node has caught up, it could not tell a value that was deleted from one that was lost.
	for partition, all := range toCompare {
		for some := range slices.Chunk(all, maxBatch) {
			if !s.caughtUp.Load() || !s.health.online() {
				return answers
			}
			for n, verdict := range s.compare(partition, some, copies) {
				switch verdict {
				case 'c':
					answers[some[n]].Verdict = tier.Current
				case 'g':
					answers[some[n]].Verdict = tier.Absent
				default:
					toFetch = append(toFetch, some[n])
				}
			}
		}
	}

	lookups := make([]*lookup, len(toFetch))
	for n, i := range toFetch {
		lookups[n] = &lookup{name: copies[i].Name, mode: "read"}
	}
	s.lookUp(ctx, lookups, 0)
	for n, i := range toFetch {
		switch seen := lookups[n].reply; seen.verdict {
		case "found":
			answers[i] = found(seen.serverTime, seen.id, seen.born, seen.number, seen.data)
			answers[i].Index = i
		case "absent":
			answers[i].Verdict = tier.Absent
		}
	}
	return answers
}

// compare returns a letter for each of some copies in one partition, or none after a
// fault. It is called for one batch at a time, so that Redis serves others in between.
func (s *session) compare(partition int, some []int, copies []tier.Copy) string {
	keys, args := []string{s.keys.guards[partition]}, []any(nil)
	var tags []string
	for _, i := range some {
		keys, args = append(keys, s.keys.item(copies[i].Name)), append(args, formatVersion(copies[i].Version))
		tags = append(tags, copies[i].Tags...)
	}
	slices.Sort(tags)
	c := s.itemCall(s.keys.appendTags(keys, partition, tagHashes(slices.Compact(tags))), "compare", args...)
	_ = s.upkeep.run(c) // a fault leaves no reply
	verdicts, _ := c.reply.(string)
	return verdicts[:min(len(verdicts), len(some))]
}
