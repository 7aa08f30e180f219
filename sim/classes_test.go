package sim_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/sim"
)

func TestClassesAddUpToTheWhole(t *testing.T) {
	r := runOne(t, scenario(t, "noisy-neighbour"), sim.Adaptive)
	require.Len(t, r.Classes, 4)
	var reads, answered int
	for _, class := range r.Classes {
		reads, answered = reads+sum(class.Reads), answered+sum(class.Answered)
	}
	assert.EqualValues(t, []int64{r.Requests, r.Requests - r.Errors}, []int64{int64(reads), int64(answered)})
	assert.InEpsilon(t, 900*30+30*60, sum(r.Classes[0].Reads), 0.05, "the burst is all the first class's")
	assert.InEpsilon(t, 30*60, sum(r.Classes[3].Reads), 0.1)
}

func TestQuietClassesAreAnsweredBesideAFlood(t *testing.T) {
	const from, to = 18 * time.Second, 45 * time.Second // all of the burst but its first 3 s
	leastAnswered := func(w sim.Workload) float64 {
		r, least := runOne(t, w, sim.Adaptive), 1.0
		for _, class := range r.Classes[1:] {
			least = min(least, float64(during(class.Answered, r.Series, from, to))/float64(during(class.Reads, r.Series, from, to)))
		}
		return least
	}
	w := scenario(t, "noisy-neighbour")
	assert.GreaterOrEqual(t, leastAnswered(w), 0.95)
	w.HideClasses = true
	assert.Less(t, leastAnswered(w), 0.6, "without classes, they are shed like the flood")
}
