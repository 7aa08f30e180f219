package fleet

import (
	"time"

	"github.com/xfetch/xfetch/entry"
	"github.com/xfetch/xfetch/internal/core"
	"github.com/xfetch/xfetch/internal/tier"
)

// share fixes the expiry of a value or a not-found, and encodes it for the other nodes.
func (n *Node[K, V]) share(key K, out *core.Outcome[V]) (tier.Result, error) {
	// In this order, a pause between the two readings can only shorten the life.
	realNow, now := time.Now(), n.Watch.Now()
	n.Core.FixExpiry(out, now)
	left := out.Expiry.Sub(now)
	data, err := n.Format.Encode(key, entry.Record[V]{
		Value: out.Value, Delta: out.Took, Left: left, Tags: out.Tags, Windows: out.Windows, NotFound: out.Err != nil,
	}, out.OwnExpiry)
	if err != nil {
		n.unusable(err)
		return tier.Result{Kind: tier.Unshared}, err
	}
	return tier.Result{Kind: tier.Share, Data: data, Tags: out.Tags, Expires: realNow.Add(left), Grace: n.Core.StaleFor(out)}, nil
}

// adopt makes an outcome of another node's value, unless it is unreadable or has expired.
func (n *Node[K, V]) adopt(key K, name tier.Name, found tier.Answer) (out core.Outcome[V], ok bool) {
	out, ok = n.decode(key, name, found)
	return out, ok && out.Expiry > n.Watch.Now()
}

// decode is adopt for a value that may have expired.
func (n *Node[K, V]) decode(key K, name tier.Name, found tier.Answer) (out core.Outcome[V], ok bool) {
	var rec entry.Record[V]
	ownExpiry, err := n.Format.Decode(key, found.Data, &rec)
	if err != nil {
		n.unusable(err)
		return out, false
	}
	now, realNow := n.Watch.Now(), time.Now()
	out = core.Outcome[V]{
		Value: rec.Value, Took: rec.Delta, Tags: rec.Tags, Windows: rec.Windows, Remote: true,
		Age: max(realNow.Sub(found.Born), 0), Expiry: now.Add(found.Until.Sub(realNow)), OwnExpiry: ownExpiry, FixedExpiry: true,
	}
	if rec.NotFound {
		out.Err = core.ErrNotFound
	}
	if !ownExpiry { // the other node may have been deployed with a longer TTL
		out.Expiry = min(out.Expiry, now.Add(-out.Age).Add(n.Core.TTL(rec.NotFound)))
	}
	label(&out, name, found.Version)
	return out, n.Accept(key, &out)
}

// inheritTags gives a Reload the tags of the tier's value, which this node may never have held.
func (n *Node[K, V]) inheritTags(f *core.Flight[K, V], replaced []byte) {
	if len(replaced) == 0 {
		return
	}
	var rec entry.Record[V]
	if _, err := n.Format.Decode(f.Key, replaced, &rec); err != nil {
		n.unusable(err)
		return
	}
	n.Core.InheritTags(f, rec.Tags)
}
