package httpcache

import (
	"strings"

	"github.com/xfetch/xfetch/internal/route"
	"github.com/xfetch/xfetch/internal/sched"
)

// destination tells the scheduler where the request goes. It shares no memory with the
// request. A handler's origin is never named by Host, which any client can make up.
func (q *lookup) destination() sched.Target {
	t := sched.Target{
		Origin: q.route.Origin, Ceiling: q.route.MaxConcurrentLoads,
		Class: route.Of(q.url.Path), Exempt: q.rule.Unlimited,
	}
	if q.base != nil {
		t.Origin = strings.Clone(strings.ToLower(q.forward.URL.Host))
	}
	return t
}
