package engine

import "context"

// observation is what a job keeps for its callbacks. It stands under the lock of the job's
// context, because the job may be stopped while its caller is still setting it up.
type observation struct {
	values   context.Context
	endTrace func(stopped error) // nil without a trace
}

// observe begins the job's trace. It runs on the caller's goroutine, once the job has a loader.
func (j *Job[K, V]) observe() {
	o := &observation{values: j.values}
	if o.values == nil {
		o.values = context.Background()
	}
	if trace := j.engine.Trace; trace != nil {
		o.values, o.endTrace = trace(o.values, j)
		j.values = o.values
	}
	j.mu.Lock()
	stopped := j.err
	if stopped == nil {
		j.observation = o
	}
	j.mu.Unlock()
	if stopped != nil && o.endTrace != nil {
		o.endTrace(stopped)
	}
}

func (e *Engine[K, V]) observed() bool { return e.Trace != nil || e.Report != nil }

// addReport is for a job whose callers have all been released, so that a slow callback delays
// nobody, and one that reads the job's keys does not wait for itself. See backlog.addReport.
func (j *Job[K, V]) addReport(declined bool) (isWorker bool) {
	switch cb := j.engine.Callbacks; {
	case cb == nil:
		return false
	case declined || !j.engine.observed():
		return cb.addReport(nil, 0)
	default:
		return cb.addReport(j.report, len(j.Flights))
	}
}

func (j *Job[K, V]) report() {
	e := j.engine
	j.mu.Lock()
	o := j.observation
	j.mu.Unlock()
	if o == nil {
		o = &observation{values: context.Background()}
	}
	if e.Report != nil {
		defer e.Report(o.values, j) // also if the trace's end calls Goexit
	}
	if o.endTrace != nil {
		e.Callbacks.Call("Trace", func() { o.endTrace(nil) })
	}
}
