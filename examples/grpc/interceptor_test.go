package main

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/xfetch/xfetch/xfetch"
)

func Example() {
	main()
	// Output:
	// 1000 replies for the first token; calls at the server: 1
	// 1000 replies for the first token; calls at the server: 0
	// 1000 replies for the second token; calls at the server: 1
}

func TestEachCallerGetsItsOwnAnswer(t *testing.T) {
	var calls atomic.Int64
	client, stop, err := connect(func(ctx context.Context) error {
		calls.Add(1)
		switch metadata.ValueFromIncomingContext(ctx, "authorization")[0] {
		case "Bearer forged":
			return status.Error(codes.Unauthenticated, "unknown token")
		case "Bearer unlucky":
			return status.Error(codes.Unavailable, "try again")
		case "Bearer impatient":
			<-ctx.Done()
		}
		return nil
	})
	require.NoError(t, err)
	defer stop()
	check := func(ctx context.Context, token, service string, opts ...grpc.CallOption) codes.Code {
		reply, err := client.Check(withToken(ctx, token), &healthpb.HealthCheckRequest{Service: service}, opts...)
		if err == nil {
			assert.Equal(t, healthpb.HealthCheckResponse_SERVING, reply.GetStatus())
			reply.Status = healthpb.HealthCheckResponse_UNKNOWN // no later caller may see this
		}
		return status.Code(err)
	}

	for range 5 {
		assert.Equal(t, codes.OK, check(t.Context(), "valid", ""))
		assert.Equal(t, codes.NotFound, check(t.Context(), "valid", "another service"))
		assert.Equal(t, codes.Unauthenticated, check(t.Context(), "forged", ""))
	}
	assert.EqualValues(t, 1+5+5, calls.Swap(0), "refusals are neither stored nor backed off from")

	var header metadata.MD
	assert.Equal(t, codes.OK, check(t.Context(), "valid", "", grpc.Header(&header)))
	assert.NotEmpty(t, header, "a call that wants its header goes to the server")

	for range 5 {
		assert.Equal(t, codes.Unavailable, check(t.Context(), "unlucky", ""), "a back-off keeps the server's code")
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	assert.Equal(t, codes.Canceled, check(ended, "impatient", ""))
}

// tenantServer is healthy only for the authority and the tenant named "good".
type tenantServer struct {
	healthpb.UnimplementedHealthServer
	calls atomic.Int64
}

func (s *tenantServer) Check(ctx context.Context, _ *healthpb.HealthCheckRequest) (*healthpb.HealthCheckResponse, error) {
	s.calls.Add(1)
	md, _ := metadata.FromIncomingContext(ctx)
	for _, name := range append(md[":authority"], md["x-tenant"]...) {
		if name != "good" {
			return &healthpb.HealthCheckResponse{Status: healthpb.HealthCheckResponse_NOT_SERVING}, nil
		}
	}
	return &healthpb.HealthCheckResponse{Status: healthpb.HealthCheckResponse_SERVING}, nil
}

func TestEveryCallGetsWhatItWouldWithoutTheCache(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server, service := grpc.NewServer(), new(tenantServer)
	healthpb.RegisterHealthServer(server, service)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	replies, err := xfetch.New(xfetch.Options[call, answer]{TTL: time.Hour})
	require.NoError(t, err)
	defer replies.Close()

	type result struct {
		health healthpb.HealthCheckResponse_ServingStatus
		code   codes.Code
	}
	callers := func(dialOptions ...grpc.DialOption) func(requestID string) []result {
		dial := func(authority string) healthpb.HealthClient {
			conn, err := grpc.NewClient(listener.Addr().String(),
				append(dialOptions, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithAuthority(authority))...)
			require.NoError(t, err)
			t.Cleanup(func() { _ = conn.Close() })
			return healthpb.NewHealthClient(conn)
		}
		good, bad := dial("good"), dial("bad")
		return func(requestID string) []result {
			check := func(client healthpb.HealthClient, tenant string, opts ...grpc.CallOption) result {
				ctx := metadata.AppendToOutgoingContext(t.Context(), "x-tenant", tenant, "x-request-id", requestID)
				reply, err := client.Check(ctx, &healthpb.HealthCheckRequest{}, opts...)
				return result{reply.GetStatus(), status.Code(err)}
			}
			return []result{
				check(good, "good"), check(good, "bad"), check(bad, "good"),
				check(good, "good", grpc.CallAuthority("bad")), check(bad, "good", grpc.CallAuthority("good")),
				check(good, "good", grpc.MaxCallRecvMsgSize(1)),
			}
		}
	}
	want := callers()("0")
	cached := callers(grpc.WithUnaryInterceptor(cachingInterceptor(replies, healthpb.Health_Check_FullMethodName)))
	assert.Equal(t, want, cached("1"))
	service.calls.Store(0)
	assert.Equal(t, want, cached("2"))
	assert.LessOrEqual(t, service.calls.Load(), int64(1), "only the call that fails is made again")
}
