package core

import "time"

// Ending is how a flight ended, for those who observe loads.
type Ending struct {
	Err      error
	Took     time.Duration
	Loaded   bool  // it counts in Loads
	Remote   bool  // the shared tier answered it
	Answered bool  // with a value or a not-found
	Private  bool  // see Outcome
	Why      uint8 // see Outcome
	Unwanted bool  // see ErrUnwanted
}

// Ending may be called once a call of Finish for f has returned.
func (f *Flight[K, V]) Ending() Ending {
	r := &f.result
	return Ending{Err: r.err, Took: r.took, Loaded: r.loaded, Remote: r.remote, Answered: r.entry != nil, Unwanted: r.unwanted, Private: r.private, Why: r.why}
}
