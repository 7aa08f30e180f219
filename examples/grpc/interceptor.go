package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/xfetch/xfetch/xfetch"
)

// call is all that a reply may depend on.
type call struct {
	conn                               *grpc.ClientConn // it has the target, the authority and credentials of its own
	method, request, metadata, options string
}

// answer is an encoded reply, so that callers share no message, or else the server's refusal.
type answer struct {
	reply   []byte
	refusal error
}

// cachingInterceptor answers the given methods, which must only read, from a cache.
func cachingInterceptor(cache *xfetch.Cache[call, answer], methods ...string) grpc.UnaryClientInterceptor {
	return func(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		request, isProto := req.(proto.Message)
		out, repliesProto := reply.(proto.Message)
		options, understood := describeOptions(opts)
		if !slices.Contains(methods, method) || !isProto || !repliesProto || !understood {
			return invoke(ctx, method, req, reply, conn, opts...)
		}
		encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(request)
		if err != nil {
			return status.Error(codes.Internal, err.Error())
		}
		md, _ := metadata.FromOutgoingContext(ctx) // a copy
		for _, name := range perCallMetadata {
			delete(md, name)
		}
		key := call{conn, method, string(encoded), fmt.Sprintf("%q", md), options} // fmt sorts a map

		// The loader may run after this call has returned, so it gets copies. They are made only for a load.
		got, _, err := cache.FetchWith(ctx, key, func(xfetch.Cause) xfetch.Loader[call, answer] {
			request, fresh, opts := proto.Clone(request), out.ProtoReflect().New().Interface(), slices.Clone(opts)
			return func(ctx context.Context, _ call, _ *answer) (xfetch.Result[answer], error) {
				return resultOf(fresh, invoke(metadata.NewOutgoingContext(ctx, md), method, request, fresh, conn, opts...))
			}
		})
		switch {
		case err != nil:
			return statusOf(err)
		case got.refusal != nil:
			return got.refusal
		}
		return proto.Unmarshal(got.reply, out)
	}
}

// perCallMetadata names one call. It is neither in the key, where it would make every
// call miss, nor sent with a load, which serves other calls too.
var perCallMetadata = []string{"traceparent", "tracestate", "grpc-trace-bin", "x-request-id"}

// describeOptions returns the options for the key. It understands only those that are plain
// values. Any other may write to the caller's memory, or change who is asking.
func describeOptions(opts []grpc.CallOption) (description string, understood bool) {
	for _, opt := range opts {
		switch opt.(type) {
		case grpc.StaticMethodCallOption:
		case grpc.AuthorityOverrideCallOption, grpc.FailFastCallOption, grpc.CompressorCallOption,
			grpc.MaxRecvMsgSizeCallOption, grpc.MaxSendMsgSizeCallOption, grpc.MaxRetryRPCBufferSizeCallOption:
			description += fmt.Sprintf("%#v", opt)
		default:
			return "", false
		}
	}
	return description, true
}

// resultOf tells a failure of the server, which backs off and may be covered by a stale
// reply, from a refusal, which ends the old reply.
func resultOf(reply proto.Message, err error) (xfetch.Result[answer], error) {
	switch status.Code(err) {
	case codes.OK:
		encoded, err := proto.Marshal(reply)
		return xfetch.Result[answer]{Value: answer{reply: encoded}}, err
	case codes.Unavailable, codes.DeadlineExceeded, codes.Canceled, codes.ResourceExhausted, codes.Internal, codes.Unknown:
		return xfetch.Result[answer]{}, err
	}
	return xfetch.Result[answer]{Value: answer{refusal: err}, NoStore: true}, nil
}

func statusOf(err error) error {
	if _, ok := status.FromError(err); ok {
		return err
	}
	if errors.Is(err, xfetch.ErrOverloaded) || errors.Is(err, xfetch.ErrClosed) {
		return status.Error(codes.Unavailable, err.Error())
	}
	return status.FromContextError(err).Err()
}
