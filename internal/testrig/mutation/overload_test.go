package mutation

var overloadMutations = []mutation{
	{"11 a queued load outlives its callers", "internal/sched/abandoned.go", "case t.isQueued():\n\t\ts.stop(t, Unwanted)", "case t.isQueued():", "xfetch TestTheCeiling"},
	{"11 a hot key sinks in the queue", "internal/engine/wait.go", "e.Sched.Joined(ticket, e.Watch.Now())", "", "xfetch TestUnderCongestion"},
	{"11 a shed read is a failure of its key", "internal/engine/job.go", "{Err: core.ErrOverloaded, Skipped: true}", "{Err: core.ErrOverloaded}", "xfetch TestUnderCongestion"},
	{"11 a shed read gets no stale value", "internal/core/read.go", " && !result.shed", "", "xfetch TestUnderCongestion"},
	{"11 a loader stops counting when its load times out", "internal/sched/timeout.go", "now.Sub(t.began) >= s.cfg.Timeout", "true", "xfetch TestTheCeiling"},
	{"8 failures are kept for ever", "internal/core/backoff.go", "	fs.recent[hash] = f\n\tc.forgetFailuresLater(now)", "	fs.recent[hash] = f", "xfetch TestFailuresAreReleased"},
	{"7 retries have no budget", "internal/core/backoff.go", " || !c.retries.mayRetry(f, c.ttl.load(), now)", "", "xfetch TestAnOutageIsNotHammered"},
	{"7 retries stay on a budget after a recovery", "internal/core/retries.go", "now < b.freeUntil", "false", "internal/core TestRetriesAreFreeAfterAKeyRecovers"},
	{"7 retries stay free after one fails", "internal/core/retries.go", "b.freeUntil = 0", "", "internal/core TestRetriesAreFreeAfterAKeyRecovers"},
}
