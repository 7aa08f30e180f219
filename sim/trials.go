package sim

import (
	"context"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"
)

// maxSharedEntries limits the entries of the worlds that one core keeps alive
// together. Beyond it, sharing reads saves less than the memory costs.
const maxSharedEntries = 100_000

// maxParallelEntries limits those of all cores, so that a workload that fits the
// memory of a machine with two cores fits that of one with sixty-four.
const maxParallelEntries = 2 * maxKeys

// trial is every policy on one seed.
type trial struct {
	reads   int64    // warm-up included
	results []Result // by policy
}

// runTrials runs each policy on each seed, on all cores. Making reads costs about
// as much as answering them, so a job plays each batch to a group of policies.
func runTrials(ctx context.Context, w *Workload, keys *population, policies []Policy, seeds []uint64, progress *meter) ([]trial, error) {
	cores := parallelism(w, runtime.GOMAXPROCS(0))
	groups := min(len(policies), max(cores, ceilDiv(len(policies), max(1, maxSharedEntries/w.Instances/w.Keys))))
	repeats := repeatsOnEverySeed(w)
	trials := make([]trial, len(seeds))

	jobs, jobCtx := errgroup.WithContext(ctx)
	jobs.SetLimit(cores)
	for t, seed := range seeds {
		trials[t].results = make([]Result, len(policies))
		for group := range groups {
			jobs.Go(func() error {
				if err := jobCtx.Err(); err != nil {
					return err
				}
				var worlds []*world
				var places []int
				for i := group; i < len(policies); i += groups {
					if t > 0 && repeats(policies[i]) {
						progress.add(w.expectedReads())
						continue
					}
					world := newWorld(w, keys, policies[i], seed)
					if w.Preload {
						world.preload(jobCtx, w.Keys)
					}
					worlds, places = append(worlds, world), append(places, i)
				}
				for batch := range batches(w, keys, seed) {
					if err := playAll(jobCtx, worlds, batch); err != nil {
						return err
					}
					if group == 0 {
						trials[t].reads += int64(len(batch))
					}
					progress.add(int64(len(batch) * len(worlds)))
				}
				for i, world := range worlds {
					trials[t].results[places[i]] = world.end(w)
				}
				return nil
			})
		}
	}
	if err := jobs.Wait(); err != nil {
		return nil, err
	}
	for i, p := range policies {
		for t := 1; t < len(trials) && repeats(p); t++ {
			trials[t].results[i] = trials[0].results[i]
		}
	}
	return trials, nil
}

// repeatsOnEverySeed returns a test for the policies that draw nothing at random in w.
func repeatsOnEverySeed(w *Workload) func(Policy) bool {
	fixed := w.Log != nil && w.Recording == nil && w.Instances == 1 && !w.Preload && allTimed(w.Log)
	return func(p Policy) bool { return fixed && !p.Strategy.hasBeta() && p.Strategy != Jitter }
}

func parallelism(w *Workload, cores int) int {
	return min(cores, max(2, maxParallelEntries/w.Instances/w.Keys))
}

func playAll(ctx context.Context, worlds []*world, batch []read) error {
	for _, world := range worlds {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := world.play(batch); err != nil {
			return err
		}
	}
	return nil
}

// meter adds up the progress of jobs.
type meter struct {
	report Progress
	total  int64

	mu   sync.Mutex
	done int64
}

func (m *meter) add(reads int64) {
	if m.report == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.done = min(m.done+reads, m.total)
	m.report(m.done, m.total)
}
