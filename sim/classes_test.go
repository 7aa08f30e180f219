package sim_test

import (
	"testing"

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
