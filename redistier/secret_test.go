package redistier_test

import (
	"log/slog"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/internal/tier"
	"github.com/xfetch/xfetch/redistier"
)

func TestNodesAgreeOnASecretThatSoonVanishes(t *testing.T) {
	f := newFleet(t)
	join := func(client redis.UniversalClient, namespace string) tier.Session {
		shared, err := redistier.New(client, redistier.Options{Namespace: namespace, Timeout: patience})
		require.NoError(t, err)
		session, err := shared.Join(tier.Member{Logger: slog.New(slog.DiscardHandler), Counts: new(tier.Counts), Recheck: func(tier.Gap) {}})
		require.NoError(t, err)
		t.Cleanup(func() { _ = session.Close() })
		return session
	}
	ctx, link := t.Context(), f.server.Link(t)
	require.Equal(t, tier.Secret{1}, join(f.client(), "a").AgreeOnSecret(ctx, tier.Secret{1}))
	require.Equal(t, tier.Secret{1}, join(f.client(), "a").AgreeOnSecret(ctx, tier.Secret{2}))
	require.Equal(t, tier.Secret{3}, join(f.client(), "b").AgreeOnSecret(ctx, tier.Secret{3}))
	require.InDelta(t, time.Minute/2, f.admin.PTTL(ctx, "xfetch:a:{xfetch:a}:secret").Val(), float64(time.Minute/2))

	cutOff := join(link.Client, "a")
	link.Cut()
	require.Equal(t, tier.Secret{4}, cutOff.AgreeOnSecret(ctx, tier.Secret{4}))
}
