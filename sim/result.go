package sim

import "time"

// PeakWindow is the span over which the peak of origin loads is counted.
const PeakWindow = 100 * time.Millisecond

// Result is what one policy did after the warm-up.
type Result struct {
	Policy
	Requests int64
	Waited   int64 // reads that waited for a load, whether from the origin or the tier
	Stale    int64 // reads that were given an expired value
	Errors   int64 // reads that were given an error, which includes the next two
	GaveUp   int64 // reads whose deadline passed
	Shed     int64 // reads that the scheduler refused

	Wait    Percentiles // over the reads that waited
	Latency Percentiles // over all reads, of which most take no time

	Loads       int64 // calls of the origin
	PeakLoads   int   // the most that began within one PeakWindow
	PeakCalls   int   // the most that were at the origin at once
	PeakEntries int   // the most that one instance held, warm-up included
	// Joined is the reads that waited for a load that they had not set off.
	Joined int64
	// PeakWaiters is the most reads that waited for one load of one instance.
	PeakWaiters int
	Series      Series
	Classes     []ClassResult // nil unless the workload has several
	Stampedes   Stampedes
	Gaps        Gaps

	// spent is the loads whose lives were used up in the counted time. It is
	// meaningful only with coalescing.
	spent  float64
	routes []routeCount // by the population's routes
}

// WaitedShare returns the share of reads that waited, from 0 to 1.
func (r *Result) WaitedShare() float64 { return float64(r.Waited) / float64(max(1, r.Requests)) }

// Percentiles describe waits. Mean and Max are exact, and the others within 1%.
type Percentiles struct{ Mean, P50, P90, P99, P999, Max time.Duration }

// Series is reads and origin loads over time. Point i covers Step from i·Step after the
// warm-up; the last may be cut short.
type Series struct {
	Step  time.Duration // a multiple of PeakWindow
	Loads []int         // that began in each step
	Peaks []int         // the most in one PeakWindow of each step

	Reads    []int // that arrived in each step
	Answered []int // those of them that got a value, in time
}

// Stampedes describes how loads pile up. A stampede is a load of a key, with all
// further loads of that key, by any instance, that begin before it ends. Its
// size is 1 at best.
type Stampedes struct {
	Count int64
	Mean  float64
	Max   int
	Sizes []SizeCount // by rising size
}

// SizeCount is how many stampedes had one size.
type SizeCount struct {
	Size  int
	Count int64
}

// Gaps describes how long before expiry early refreshes began. Only the first
// load of a stampede counts.
type Gaps struct {
	Count   int64
	Late    int64 // refreshes that ended after the expiry
	Mean    time.Duration
	Samples []time.Duration // a uniform sample of at most 10,000, sorted

	// Bin i runs from i·BinWidth. The bins cover at least 99.5% of the samples.
	BinWidth time.Duration
	Shares   []float64 // of refreshes, in each bin
	// Theory is the share that each bin should have. It is nil unless reads are
	// Poisson and the strategy is XFetchPaper, Classic or RefreshAhead.
	Theory []float64
}
