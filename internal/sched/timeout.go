package sched

// TimeOutDue stops the loads whose time is up. One timer calls it for all loads, and
// is left to run out when its load ends: stopping and starting it would be a tenth
// of the cost of a miss. After the process was frozen, a load may call it first.
func (s *Scheduler) TimeOutDue() {
	now := s.cfg.Watch.Now()
	s.mu.Lock()
	defer s.unlock(nil, now)
	for t := s.open.oldest; t != nil && t.due <= now; t = s.open.oldest {
		if !t.Background {
			s.noteLeft(t, s.cfg.Timeout, now)
		}
		if t.isQueued() || t.queuedAt != 0 && t.due.Sub(t.began) < s.cfg.Timeout/2 {
			s.stop(t, Starved)
		} else {
			s.stop(t, TimedOut)
		}
		if now.Sub(t.began) >= s.cfg.Timeout {
			s.endTurn(t, Failed, now)
		}
	}
	s.serve(s.waiting, now)
	s.stopTimer()
	if t := s.open.oldest; t != nil {
		s.timer = s.cfg.Watch.At(t.due, s.TimeOutDue)
	}
}

func (s *Scheduler) stopTimer() {
	if s.timer != nil {
		s.timer.Stop()
		s.timer = nil
	}
}

// boundTurn lets the loader of a stopped load count for a whole Timeout from its own
// start. Any less, and loaders that ignore their context would pass the ceiling. Any
// more, and those that hang for good would shut the origin off.
func (s *Scheduler) boundTurn(t *Ticket) {
	if !s.closed {
		t.overdue = s.cfg.Watch.At(t.began.Add(s.cfg.Timeout), func() { s.Yield(t, Failed, s.cfg.Watch.Now()) })
	}
}

// Close stops every load, and refuses new ones.
func (s *Scheduler) Close() {
	now := s.cfg.Watch.Now()
	s.mu.Lock()
	defer s.unlock(nil, now)
	s.closed = true
	s.stopTimer()
	if s.ticker != nil {
		s.ticker.Stop()
	}
	for s.open.oldest != nil {
		s.stop(s.open.oldest, Closed)
	}
}
