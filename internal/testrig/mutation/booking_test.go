package mutation

var bookingMutations = []mutation{
	{"a read books nothing", "internal/engine/book.go", "if a.Book {", "if false {", "xfetch TestAReadBooksItsRefresh"},
	{"a burst books a refresh", "entry/rule.go", "newPlan(left-l.span()/visitsPerLife, checkpoint)", "newPlan(left, checkpoint)", "sim TestTheBudgetHolds"},
	{"5 a booking outlives its entry", "internal/core/book.go", "	c.cancelBooking(s, e)\n", "", "xfetch TestABookingIsCancelled"},
	{"5 a booking outlives a soft purge", "internal/core/book.go", "c.cancelBooking(&c.sides[s.ID], old)", "", "xfetch TestABookingIsCancelled"},
	{"8 a booking's bytes are never given back", "internal/core/book.go", "&s.bookings.peak)\n\t\tc.table.Release(b.Holds)", "&s.bookings.peak)", "xfetch TestWhatABookingHolds/counts"},
	{"8 bookings take all of MaxBytes", "internal/core/book.go", "heldShare = 8", "heldShare = 1", "xfetch TestWhatABookingHolds"},
	{"10 a booking is renewed for ever", "entry/adaptive.go", "return !h.unread && ", "return ", "xfetch TestRefreshesStop"},
	{"a booking is never renewed", "entry/adaptive.go", "return !h.unread && ", "return false && ", "xfetch TestAQuietKeyOutlasts"},
	{"a call's loader runs twice", "internal/core/book.go", " || b.Once", "", "xfetch TestALoaderThatCameWithACall"},
	{"a one-key loader is given a batch", "internal/core/book.go", " || c.booker.has(&e.Life)", "", "internal/core TestAnEntryThatIsBookedAnew"},
	{"a booking runs for an expired value", "internal/core/book.go", "e.Live(now) && c.rule.Confirm", "c.rule.Confirm", "xfetch TestABookingNeverRuns"},
	{"a booking that finds no room is lost", "internal/core/book.go", "if !c.booker.driver.HasRoom() {", "if false {", "xfetch TestABookedRefreshYields"},
	{"4 a booked load loses its context's values", "internal/engine/book.go", "j.Booked, j.values = true, values", "j.Booked = true", "xfetch TestABookedLoadHasTheValues"},
	{"bookings are not batched", "internal/core/calendar.go", "gatherShare = 1.0 / 16", "gatherShare = 0", "xfetch TestBookingsThatFallDue"},
	{"bookings of different calls share a batch", "internal/core/calendar.go", "p.batches[i] == batch", "true", "xfetch TestARefreshKeepsToOneCall"},
	{"a crowded moment is not levelled", "internal/core/calendar.go", "crowded = 3", "crowded = 3000", "xfetch TestACrowdedMoment"},
	{"extra loads have no budget", "entry/budget.go", "gain = 16", "gain = 0", "sim TestExtraLoadsStay"},
	{"a poller gets no allowance", "entry/budget.go", "if h.polled {", "if false {", "sim TestAPollerNeverWaits"},
}
