package mutation

// The number is that of the promise.
var promiseMutations = []mutation{
	{"1 expiry is a nanosecond late", "entry/entry.go", "now < l.Expiry", "now <= l.Expiry", "xfetch TestNeverExpired"},
	{"1 the cached time is trusted for ever", "clock/stopwatch.go", "cycles()-s.cyclesAt.Load() < s.trusted", "s.trusted > 0", "xfetch TestNeverExpiredOnTheRealClock"},
	{"1 a stale window has no end", "internal/core/read.go", " && now < e.Expiry.Add(c.windows(&e.Life).StaleIfError)", "", "xfetch TestStaleIfError"},
	{"2 loads are not shared", "internal/core/read.go", "if f != nil {", "if false {", "xfetch TestOneLoadAKey"},
	{"3 a reader waits for its refresh", "internal/engine/book.go", "e.Start(caller, target, pick, flights...)", "e.Start(caller, target, pick, flights...); <-flights[0].Done", "xfetch TestALiveReadNeverWaitsOrFails"},
	{"3 a failed refresh drops the value", "internal/core/finish.go", "c.rule.Resume(&h.present.Life)", "h.Remove(h.present)", "xfetch TestALiveReadNeverWaitsOrFails"},
	{"4 a load keeps its caller's values", "internal/engine/job.go", "if e.Values != nil {", "if j.values = caller; e.Values != nil {", "xfetch TestALoadBelongsToNoCaller"},
	{"4 the first caller cannot leave", "internal/engine/wait.go", "ctx.Done() == nil && softTimeout == nil", "a.Leader", "xfetch TestALoadBelongsToNoCaller"},
	{"5 an invalidation spares the load", "internal/core/invalidate.go", "s.unlist(key)", "", "xfetch TestInvalidationWins"},
	{"5 the same, under random operations", "internal/core/invalidate.go", "s.unlist(key)", "", "xfetch TestEachKeyIsLinearizable"},
	{"5 a superseded load is stored", "internal/core/finish.go", "h.flights[f.Key] == f", "h.flights[f.Key] != nil", "xfetch TestASupersededLoadLeavesItsSuccessorAlone"},
	{"5 a late joiner gets a deleted tag's value", "internal/core/read.go", "result.firstDrop <= a.tagDrops", "false", "xfetch TestAgainstTheModel"},
	{"5 a deleted tag spares not-founds", "xfetch/invalidate.go", "tags = slices.Concat(tags, unknownTags)", "tags = slices.Clone(tags)", "xfetch TestADeletedTagReachesANotFound"},
	{"6 Goexit goes unnoticed", "internal/engine/job.go", "!j.Abort(err)", "err.Value == nil || !j.Abort(err)", "xfetch TestALoadersPanicIsAnError"},
	{"7 there is no back-off", "internal/core/backoff.go", "now < f.retryAt", "false", "xfetch TestAFailingOriginIsNotHammered"},
	{"8 failing keys pile up", "internal/core/backoff.go", "fs.weight >= max(", "false && fs.weight >= max(", "xfetch TestTheHeapStaysFlat"},
	{"8 nothing is released unread", "shard/shard.go", "s.releaseBy(it.release)", "", "xfetch TestExpiredValuesAreReleasedWithoutARead"},
	{"8 the bound is one too high", "shard/bound.go", "n > bound-used", "n-1 > bound-used", "xfetch TestBounds"},
	{"9 a loader runs under a lock" + hangs, "internal/engine/load.go", "j.loader.Load(j, toLoad)", "e.nesting.mu.Lock(); j.loader.Load(j, toLoad); e.nesting.mu.Unlock()", "xfetch TestALoaderReadsTheCache"},
	{"9 a nested load queues", "internal/engine/nesting.go", "parent.borrower == nil", "false", "xfetch TestALoaderReadsTheCache"},
	{"10 Close leaves callers waiting", "internal/engine/engine.go", "e.Sched.Close()", "", "xfetch TestClose"},
	{"10 a bubble's time goes by the processor", "clock/stopwatch.go", "s.real && !bubble.Inside()", "s.real || !bubble.Inside()", "clock TestFakeTimeHasNoCeiling"},
	{"the rule has the wrong sign", "entry/rule.go", "-math.Log(u) >= x", "math.Log(u) >= x", "entry TestClassicFiresAsThePaperSays"},
}
