package redistier_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/xfetch"
)

func tagRed(c *config) { c.Tags = func(_, _ string) []string { return []string{"red"} } }

func TestAValueFromANodeWithoutTagsDoesNotOutliveItsTag(t *testing.T) {
	f := newFleet(t)
	before, after, later := f.node(), f.node(tagRed), f.node(tagRed)
	require.Equal(t, "v1", before.get("k"))
	require.Equal(t, "v2", after.get("k"))
	require.Equal(t, "v2", later.get("k"), "the tagged value is shared")
	require.NoError(t, after.DeleteTag(t.Context(), "red"))
	require.Equal(t, "v3", after.get("k"))
}

func TestExpiresShortensAnotherNodesValue(t *testing.T) {
	f := newFleet(t)
	before, after := f.node(), f.node(func(c *config) {
		c.Expires = func(_, value string) time.Time {
			return map[string]time.Time{"v1": time.Unix(1, 0), "v3": time.Now().Add(time.Minute)}[value]
		}
	})
	require.Equal(t, "v1", before.get("expired"))
	require.Equal(t, "v2", after.get("expired"))
	require.Equal(t, "v3", before.get("brief"))
	require.Equal(t, "v3", after.get("brief"))
	info, _ := after.Inspect("brief")
	require.LessOrEqual(t, info.ExpiresIn, time.Minute+time.Second)
}

func TestADeletedTagReachesTheFleetsNotFounds(t *testing.T) {
	f := newFleet(t)
	inserted := make(chan struct{})
	table := func(c *config) {
		c.NotFoundTTL, c.Load = time.Hour, func(context.Context, string) (string, error) {
			select {
			case <-inserted:
				return "row", nil
			default:
				return "", xfetch.ErrNotFound
			}
		}
	}
	writer, reader := f.node(tagRed, table), f.node(tagRed, table)
	for _, n := range []*node{writer, reader} {
		_, err := n.Get(t.Context(), "k")
		require.ErrorIs(t, err, xfetch.ErrNotFound)
	}
	require.EqualValues(t, 1, reader.remote().Hits)
	close(inserted)
	require.NoError(t, writer.DeleteTag(t.Context(), "red"))
	eventually(t, "the other node has the row", func() bool {
		value, _ := reader.Get(t.Context(), "k")
		return value == "row"
	})
}
