package gateway

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// probeTimeout is the most that an unreachable Redis delays a start.
const probeTimeout = 2 * time.Second

// redisClient returns a client for a go-redis URL. One with master_name names
// Sentinels, and one with addr names a Cluster. Otherwise the server is asked
// whether it is part of a Cluster. Errors leave out the URL and its password.
func redisClient(ctx context.Context, address string, log *slog.Logger) (redis.UniversalClient, error) {
	address = strings.TrimSpace(address)
	u, err := url.Parse(address)
	switch {
	case err != nil:
		return nil, badURL(errors.New("it does not parse"))
	case u.Query().Has("master_name"):
		return sentinelClient(address)
	case u.Query().Has("addr"):
		return clusterClient(u)
	}
	options, err := redis.ParseURL(address)
	if err != nil {
		return nil, badURL(err)
	}
	mode, err := serverMode(ctx, *options)
	switch {
	case err != nil:
		log.Warn("cannot ask Redis whether it is a Cluster, and taking it for a single server; a Cluster's URL should list its nodes with addr=", "error", err)
	case mode == "cluster":
		return clusterClient(u)
	case mode == "sentinel":
		return nil, errors.New("the server is a Sentinel: add ?master_name=NAME to the URL")
	}
	return redis.NewClient(options), nil
}

func badURL(cause error) error {
	return fmt.Errorf("expected a URL such as redis://127.0.0.1:6379: %w", cause)
}

// serverMode uses HELLO, which no ACL can forbid.
func serverMode(ctx context.Context, options redis.Options) (string, error) {
	options.DB, options.MaxRetries, options.ContextTimeoutEnabled = 0, -1, true // a Cluster refuses SELECT
	client := redis.NewClient(&options)
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	hello := redis.NewMapStringInterfaceCmd(ctx, "hello")
	err := client.Process(ctx, hello)
	mode, _ := hello.Val()["mode"].(string)
	return mode, err
}

func sentinelClient(address string) (redis.UniversalClient, error) {
	options, err := redis.ParseFailoverURL(address)
	switch {
	case err != nil:
		return nil, badURL(err)
	case options.MasterName == "":
		return nil, errors.New("master_name is empty")
	case options.RouteByLatency || options.RouteRandomly || options.ReplicaOnly:
		return nil, errors.New("the cache must use the master: remove route_by_latency, route_randomly and replica_only")
	}
	return redis.NewFailoverClient(options), nil
}

func clusterClient(u *url.URL) (redis.UniversalClient, error) {
	if database := strings.Trim(u.Path, "/"); database != "" && database != "0" {
		return nil, errors.New("a Cluster has only database 0")
	}
	options, err := redis.ParseClusterURL(u.String())
	if err != nil {
		return nil, badURL(err)
	}
	return redis.NewClusterClient(options), nil
}
