package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/xfetch/xfetch/sim"
	"github.com/xfetch/xfetch/sim/accesslog"
	"github.com/xfetch/xfetch/sim/report"
)

// simulationFlags are what sim and tune have in common.
type simulationFlags struct {
	Out  []string `sep:"none" placeholder:"FILE" help:"Also write a page (.html), the main figure (.svg, .png), the numbers (.csv, .json) or the text (.txt). May be repeated."`
	JSON bool     `name:"json" help:"Print one JSON object instead of text."`

	Workload workloadFlags `embed:"" group:"Workload"`
	Replay   logFlags      `embed:"" group:"Access log or recording"`
}

// experiment is the part that differs.
type experiment interface {
	check(sim.Workload) error
	simulate(ctx context.Context, name string, w sim.Workload, progress sim.Progress) (*report.Report, error)
}

// run checks all that it can, and only then reads the log and simulates.
func (f *simulationFlags) run(ctx context.Context, std streams, scenario string, e experiment) error {
	name, workload, err := f.plan(scenario, e)
	if err != nil {
		return usageError{inFlagTerms(err)}
	}
	sources, err := f.Replay.open(std.in)
	defer sources.close()
	if err != nil {
		return err
	}
	files := make([]*outFile, len(f.Out))
	for i, name := range f.Out {
		if files[i], err = checkOutFile(name, sources); err != nil {
			return err
		}
	}
	if sources != nil {
		if workload, err = f.Replay.read(ctx, sources, std.err); err != nil {
			return err
		}
		workload = f.Workload.applyTo(workload)
		if name = filepath.Base(sources[0].name); len(sources) > 1 {
			name += fmt.Sprintf(" and %d more", len(sources)-1)
		}
		if f.Workload.LoadTime != nil && slices.ContainsFunc(workload.Log.Requests, func(r accesslog.Request) bool { return r.LoadMicros > 0 }) {
			fmt.Fprintln(std.err, "xfetch: the log's response times come before --load-time; --duration-field none leaves them out")
		}
	}

	bar := newProgress(std.err, "Simulating")
	result, err := e.simulate(ctx, name, workload, bar.set)
	bar.clear()
	if err != nil {
		return inFlagTerms(err)
	}
	result.ShowKeys = f.Replay.ShowKeys
	return f.deliver(ctx, std, result, files)
}

// plan returns the checked workload. For a replay, its log is still a stand-in.
func (f *simulationFlags) plan(scenario string, e experiment) (name string, w sim.Workload, err error) {
	replaying := f.Replay.Log != nil
	if err := errors.Join(f.Workload.check(replaying), f.Replay.check()); err != nil {
		return "", w, err
	}
	override(&scenario, f.Workload.Scenario)
	s, err := sim.FindScenario(scenario)
	if err != nil {
		return "", w, err
	}
	if replaying {
		s.Workload = sim.Replay(&accesslog.Log{Keys: []string{""}, Requests: []accesslog.Request{{}, {At: sim.MaxDuration / 2}}})
	}
	if name, w = s.Name, f.Workload.applyTo(s.Workload); w != s.Workload {
		name += " (changed)"
	}
	return name, w, e.check(w)
}

// deliver writes the files first, since a closed pipe on standard output ends the
// process. It prints the report even if a file fails, so that the run is not lost.
func (f *simulationFlags) deliver(ctx context.Context, std streams, result *report.Report, files []*outFile) error {
	var errs []error
	var written []string
	for _, file := range files {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := file.write(result); err != nil {
			errs = append(errs, err)
		} else {
			written = append(written, file.name)
		}
	}
	format := report.Text
	if f.JSON {
		format = report.JSON
	}
	errs = append(errs, result.Write(std.out, format))
	if len(written) > 0 {
		fmt.Fprintf(std.err, "\nWrote %s\n", strings.Join(written, ", "))
	}
	return errors.Join(errs...)
}

func inFlagTerms(err error) error {
	if errors.Is(err, context.Canceled) {
		return err
	}
	return errors.New(flagNames.Replace(err.Error()))
}
