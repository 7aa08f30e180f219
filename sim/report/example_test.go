package report_test

import (
	"context"
	"log"
	"os"

	"github.com/xfetch/xfetch/sim"
	"github.com/xfetch/xfetch/sim/report"
)

func Example() {
	scenario, err := sim.FindScenario("long-tail")
	if err != nil {
		log.Fatal(err)
	}
	scenario.Workload.Rate = 500
	tuning, err := sim.Sweep(context.Background(), sim.SweepConfig{Workload: scenario.Workload})
	if err != nil {
		log.Fatal(err)
	}
	if err := report.OfSweep(scenario.Name, tuning).Write(os.Stdout, report.HTML); err != nil {
		log.Fatal(err)
	}
}
