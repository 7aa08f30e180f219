package fleet

import (
	"context"

	"github.com/xfetch/xfetch/internal/own"
	"github.com/xfetch/xfetch/internal/tier"
)

// DeleteTagsSoon deletes the tags' entries on this node now, and on the others within some
// milliseconds. It is for a caller that is about to delete them again: the two then cost as one.
func (n *Node[K, V]) DeleteTagsSoon(tags []string) {
	inv := tier.Invalidation{Scope: tier.SomeTags, Tags: own.Strings(tags), Soon: true}
	_ = n.session.Invalidate(context.Background(), inv, func() { n.apply(inv) }) // it has yet to be sent
}
