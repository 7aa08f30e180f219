package redistier

import (
	"context"

	"github.com/xfetch/xfetch/internal/tier"
)

// agreeScript returns the first offer of the last minute.
var agreeScript = newScript(`
redis.call('SET', KEYS[1], ARGV[1], 'NX', 'PX', 60000)
return redis.call('GET', KEYS[1])`)

func (s *session) AgreeOnSecret(ctx context.Context, offer tier.Secret) tier.Secret {
	c := agreeScript.call([]string{s.keys.secret}, offer[:])
	if s.health.isOpen() || s.upkeep.runFor(ctx, c) != nil {
		return offer
	}
	if agreed, _ := c.reply.(string); len(agreed) == len(offer) {
		return tier.Secret([]byte(agreed))
	}
	return offer
}
