package mutation

const gather = "internal/engine/gather.go"

// A number is that of a promise.
var batchMutations = []mutation{
	{"a lone miss lingers", gather, "return l.jobs == 0 || l.open.lingered", "return l.open.lingered", "xfetch TestAgainstTheModel"},
	{"a batch waits for a hung one", gather, "b.lingered = true", "b.lingered = false", "xfetch TestAgainstTheModel"},
	{"a batch passes MaxBatch", gather, "len(l.open.flights) == e.MaxBatch", "len(l.open.flights) > e.MaxBatch", "xfetch TestAgainstTheModel"},
	{"a batch has a key twice", gather, "return len(l.keys) > had", "return len(l.keys) >= had", "xfetch TestAgainstTheModel"},
	{"a batch crosses classes", gather, "laneID{target, background}", "laneID{background: background}", "xfetch TestAgainstTheModel"},
	{"a booked batch crosses classes", "internal/engine/book.go", "ID: maphash.Comparable(targetSeed, target)", "ID: maphash.Comparable(targetSeed, 0)", "xfetch TestMaxBatchGathersBooked"},
	{"small batches fill the queue", gather, "l.queued == 0 || ", "true || ", "xfetch TestMaxBatch/takes"},
	{"one caller gets another's private result", gather, "f.Guest = guest", "", "xfetch TestMaxBatch/gives"},
	{"one key's error is every key's", "xfetch/keyerrors.go", "(err == nil || b.byKey != nil)", "err == nil", "xfetch TestAgainstTheModel"},
	{"GetMany gives its keys one class", "xfetch/class.go", "if c.opts.Class == nil {", "if true {", "xfetch TestGetManyOverClasses"},
	{"5 an invalidation spares a batched load", "internal/core/invalidate.go", "s.unlist(key)", "", "xfetch TestBatchedReadsUnderRandomTraffic"},
	{"6 a panic before a batch leaves its flights", gather, "if !returned {", "if !returned && recover() == nil {", "xfetch TestMaxBatch/turns"},
	{"9 a loader waits for a batch that waits for its turn", gather, " || e.nesting.awaitsAny(l.open.flights)", "", "xfetch TestABatchsLoaderReadsTheCache"},
	{"9 keys that share a call by chance are a cycle", "internal/engine/wait.go", "e.MaxBatch > 0 && a.Err == errCycle", "false && a.Err == errCycle", "xfetch TestBatchedReadsUnderRandomTraffic"},
	{"10 a batch outlives Close", "internal/engine/job.go", "j.leaveLane()", "", "xfetch TestMaxBatch/releases"},
}
