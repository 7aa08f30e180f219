package sim

import (
	"fmt"
	"strings"
	"time"
)

// DefaultScenario is the one to show first.
const DefaultScenario = "cliff"

// Scenario is a named workload.
type Scenario struct {
	Name     string
	Summary  string
	Workload Workload
}

// Scenarios returns the built-in workloads. The caller may change them.
func Scenarios() []Scenario {
	const ms = time.Millisecond
	// Keys that start together take a few lives to drift apart.
	const settled = 5
	return []Scenario{
		{"cliff", "keys that were stored at once, and so expire at once", Workload{
			Keys: 2000, Rate: 40_000, TTL: time.Minute, LoadTime: 50 * ms, LoadSigma: 0.3,
			Preload: true, Lives: 3.1,
		}},
		{"hot-key", "one busy key, on an origin without a pool", Workload{
			Keys: 1, Rate: 1000, TTL: 5 * time.Second, LoadTime: 100 * ms,
			Lives: 1000, WarmupLives: 0.5,
		}},
		{"long-tail", "a few busy keys and many quiet ones", Workload{
			Keys: 1000, Rate: 2000, Zipf: 1, TTL: time.Minute, LoadTime: 50 * ms, LoadSigma: 0.5,
			Lives: 30, WarmupLives: settled,
		}},
		{"mixed", "keys whose load times run from milliseconds to seconds", Workload{
			Keys: 1000, Rate: 5000, Zipf: 1, TTL: 30 * time.Second, LoadTime: 100 * ms, LoadSigma: 0.5,
			KeySigma: 1.5, MaxLoadTime: 3 * time.Second, Lives: 30, WarmupLives: settled,
		}},
		{"slow-origin", "a short TTL, and loads that are slow and uneven", Workload{
			Keys: 200, Rate: 5000, Zipf: 1, TTL: 10 * time.Second, LoadTime: 200 * ms, LoadSigma: 0.7,
			Lives: 100, WarmupLives: settled,
		}},
		{"outage", "an origin with a pool of 32 that fails every load for four TTLs", Workload{
			Keys: 1000, Rate: 2000, Zipf: 1, TTL: time.Minute, LoadTime: 50 * ms, LoadSigma: 0.5,
			Pool: 32, Outage: Outage{From: 0.3, To: 0.7}, Lives: 10, WarmupLives: settled,
		}},
		{"overload", "30 s of new keys at 4.5 times the origin's capacity, from callers with deadlines", Workload{
			Keys: 50_000, Rate: 200, Zipf: 1, TTL: time.Minute, LoadTime: 40 * ms, LoadSigma: 0.2,
			Pool: 8, Slowdown: 0.05, Deadline: 800 * ms, Burst: Burst{From: 0.125, To: 0.375, Rate: 900}, Lives: 2, WarmupLives: 2,
		}},
		{"noisy-neighbour", "four tenants share an origin, and one floods it with new keys for 30 s", Workload{
			Keys: 50_000, Rate: 120, Zipf: 0.7, TTL: time.Minute, LoadTime: 40 * ms, LoadSigma: 0.2, Classes: 4,
			Pool: 8, Slowdown: 0.05, Deadline: 800 * ms, Burst: Burst{From: 0.25, To: 0.75, Rate: 900}, Lives: 1, WarmupLives: 2,
		}},
		{"fleet", "ten instances that share a tier and its lock", Workload{
			Keys: 500, Rate: 10_000, Zipf: 1, TTL: 30 * time.Second, LoadTime: 100 * ms, LoadSigma: 0.5,
			Instances: 10, Tier: LockedTier, Lives: 10, WarmupLives: settled,
		}},
		{"flash-sale", "15,000 reads/s of one key, on an origin with a pool of 128", Workload{
			Keys: 1, Rate: 15_000, TTL: 5 * time.Minute, LoadTime: 200 * ms, LoadSigma: 0.2,
			Pool: 128, Preload: true, Lives: 2.2,
		}},
	}
}

// FindScenario returns the scenario of that name, or an error that lists them all.
func FindScenario(name string) (Scenario, error) {
	var names []string
	for _, s := range Scenarios() {
		if s.Name == name {
			return s, nil
		}
		names = append(names, s.Name)
	}
	return Scenario{}, fmt.Errorf("sim: unknown scenario %q: choose from %s", name, strings.Join(names, ", "))
}
