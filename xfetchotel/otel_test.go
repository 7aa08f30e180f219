package xfetchotel_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/xfetch/xfetch/internal/testrig/congested"
	"github.com/xfetch/xfetch/xfetch"
	"github.com/xfetch/xfetch/xfetchotel"
)

type options = xfetch.Options[string, string]

// rig is a cache with the real SDK, on fake time. Its loads take a second, and make a span of their own.
type rig struct {
	*xfetch.Cache[string, string]
	t       *testing.T
	config  xfetchotel.Config
	tracer  trace.Tracer
	spans   *tracetest.SpanRecorder
	metrics *sdkmetric.ManualReader
}

func withRig(t *testing.T, opts options, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, spans: tracetest.NewSpanRecorder(), metrics: sdkmetric.NewManualReader()}
		r.config = xfetchotel.Config{
			TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(r.spans)),
			MeterProvider:  sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.metrics)),
		}
		r.tracer = r.config.TracerProvider.Tracer("test")
		opts.Name, opts.TTL, opts.Load, opts.Logger = "users", time.Minute, r.load, slog.New(slog.DiscardHandler)
		require.NoError(t, xfetchotel.Instrument(&opts, r.config))
		var err error
		r.Cache, err = xfetch.New(opts)
		require.NoError(t, err)
		defer r.Close()
		test(t, r)
	})
}

func (r *rig) load(ctx context.Context, key string) (string, error) {
	_, span := r.tracer.Start(ctx, "query")
	defer span.End()
	time.Sleep(time.Second)
	switch key {
	case "secret-fails":
		return "", errors.New("cannot load " + key)
	case "secret-panics":
		panic(key)
	case "secret-hangs":
		<-ctx.Done()
	case "missing":
		return "", xfetch.ErrNotFound
	}
	return "value", nil
}

// request reads a key under a span of its own.
func (r *rig) request(key string) trace.SpanContext {
	ctx, span := r.tracer.Start(r.t.Context(), "request")
	defer span.End()
	_, _ = r.Get(ctx, key)
	return span.SpanContext()
}

func (r *rig) ended(name string) (spans []sdktrace.ReadOnlySpan) {
	synctest.Wait()
	for _, span := range r.spans.Ended() {
		if span.Name() == name {
			spans = append(spans, span)
		}
	}
	return spans
}

func (r *rig) collect() map[string]metricdata.Metrics {
	synctest.Wait()
	var all metricdata.ResourceMetrics
	require.NoError(r.t, r.metrics.Collect(r.t.Context(), &all))
	byName := map[string]metricdata.Metrics{}
	for _, scope := range all.ScopeMetrics {
		for _, m := range scope.Metrics {
			byName[m.Name] = m
		}
	}
	return byName
}

func text(attributes []attribute.KeyValue) string {
	return new(attribute.NewSet(attributes...)).Encoded(attribute.DefaultEncoder())
}

func TestAMissIsAChildOfItsRequest(t *testing.T) {
	withRig(t, options{}, func(t *testing.T, r *rig) {
		request := r.request("k")
		r.request("k")
		loads := r.ended("xfetch.load users")
		require.Len(t, loads, 1, "a hit has no span")
		assert.Equal(t, request, loads[0].Parent())
		assert.Equal(t, time.Second, loads[0].EndTime().Sub(loads[0].StartTime()))
		assert.Equal(t, "cache=users,xfetch.cause=miss,xfetch.from_loader=1,xfetch.from_remote=0,xfetch.keys=1", text(loads[0].Attributes()))
		assert.Equal(t, loads[0].SpanContext(), r.ended("query")[0].Parent())
	})
}

func TestAWaitForAnothersLoadIsInTheWaitersTrace(t *testing.T) {
	withRig(t, options{}, func(t *testing.T, r *rig) {
		go r.request("k")
		time.Sleep(300 * time.Millisecond)
		go func() { _, _ = r.Get(t.Context(), "k") }() // not traced
		waiter := r.request("k")
		r.request("k") // a hit

		waits := r.ended("xfetch.wait users")
		require.Len(t, waits, 1)
		assert.Equal(t, waiter, waits[0].Parent())
		assert.Equal(t, 700*time.Millisecond, waits[0].EndTime().Sub(waits[0].StartTime()))
		require.Len(t, waits[0].Links(), 1)
		assert.Equal(t, r.ended("xfetch.load users")[0].SpanContext(), waits[0].Links()[0].SpanContext)
	})
}

func TestARefreshIsLinkedToItsRequest(t *testing.T) {
	withRig(t, options{StaleWhileRevalidate: time.Hour}, func(t *testing.T, r *rig) {
		r.request("k")
		time.Sleep(2 * time.Minute)
		request := r.request("k")
		time.Sleep(time.Second)
		refresh := r.ended("xfetch.load users")[1]
		assert.False(t, refresh.Parent().IsValid())
		assert.NotEqual(t, request.TraceID(), refresh.SpanContext().TraceID())
		require.Len(t, refresh.Links(), 1)
		assert.Equal(t, request, refresh.Links()[0].SpanContext)
		assert.Contains(t, text(refresh.Attributes()), "xfetch.cause=refresh")
		assert.Equal(t, refresh.SpanContext(), r.ended("query")[1].Parent())
	})
}

func TestABookedRefreshIsLinkedToTheRequestThatBookedIt(t *testing.T) {
	withRig(t, options{}, func(t *testing.T, r *rig) {
		r.request("k")
		time.Sleep(30 * time.Second)
		request := r.request("k")
		time.Sleep(35 * time.Second)
		refresh := r.ended("xfetch.load users")[1]
		assert.False(t, refresh.Parent().IsValid())
		require.Len(t, refresh.Links(), 1)
		assert.Equal(t, request, refresh.Links()[0].SpanContext)
		assert.Contains(t, text(refresh.Attributes()), "xfetch.cause=booked")
	})
}

func TestABatchHasOneSpan(t *testing.T) {
	loadMany := func(context.Context, []string) (map[string]string, error) { return map[string]string{"a": "A"}, nil }
	withRig(t, options{LoadMany: loadMany}, func(t *testing.T, r *rig) {
		_, err := r.GetMany(t.Context(), []string{"a", "b", "c"})
		require.NoError(t, err)
		loads := r.ended("xfetch.load users")
		require.Len(t, loads, 1)
		assert.Contains(t, text(loads[0].Attributes()), "xfetch.keys=3")
		assert.Equal(t, codes.Unset, loads[0].Status().Code, "a not-found is no failure")
	})
}

func TestAFailureIsClassedAndQuotesNoKey(t *testing.T) {
	for key, class := range map[string]string{"secret-fails": "*errors.errorString", "secret-panics": "panic", "secret-hangs": "timeout"} {
		withRig(t, options{}, func(t *testing.T, r *rig) {
			r.request(key)
			loads := r.ended("xfetch.load users")
			require.Len(t, loads, 1)
			assert.Equal(t, codes.Error, loads[0].Status().Code)
			assert.Contains(t, text(loads[0].Attributes()), "error.type="+class+",")
			durations := r.collect()["xfetch.load_duration"].Data.(metricdata.Histogram[float64]).DataPoints
			assert.Equal(t, "cache=users,error.type="+class+",xfetch.cause=miss", text(durations[0].Attributes.ToSlice()))
			assert.NotContains(t, fmt.Sprint(tracetest.SpanStubFromReadOnlySpan(loads[0])), "secret")
		})
	}
}

type tenantKey struct{}

func TestTheCachesOwnHooksStillRun(t *testing.T) {
	var tenant any
	opts := options{
		LoadContext: func(context.Context) context.Context {
			return context.WithValue(context.Background(), tenantKey{}, "north")
		},
		OnLoad: func(ctx context.Context, _ string, _ xfetch.LoadEvent) { tenant = ctx.Value(tenantKey{}) },
	}
	withRig(t, opts, func(t *testing.T, r *rig) {
		request := r.request("k")
		assert.Equal(t, request, r.ended("xfetch.load users")[0].Parent())
		assert.Equal(t, "north", tenant)
	})
}

func TestMetrics(t *testing.T) {
	withRig(t, options{Size: func(_, value string) int64 { return int64(len(value)) }}, func(t *testing.T, r *rig) {
		registration, err := xfetchotel.ObserveStats("users", r, r.config)
		require.NoError(t, err)
		request := r.request("k")
		r.request("k")
		r.request("k")
		metrics := r.collect()

		hits := metrics["xfetch.hits"].Data.(metricdata.Sum[int64])
		assert.True(t, hits.IsMonotonic)
		assert.EqualValues(t, 2, hits.DataPoints[0].Value)
		assert.Equal(t, "cache=users", text(hits.DataPoints[0].Attributes.ToSlice()))
		missed := map[string]int64{}
		for _, point := range metrics["xfetch.miss_causes"].Data.(metricdata.Sum[int64]).DataPoints {
			missed[text(point.Attributes.ToSlice())] = point.Value
		}
		assert.Subset(t, missed, map[string]int64{"cache=users,cause=cold": 1, "cache=users,cause=expired": 0})
		assert.Equal(t, "By", metrics["xfetch.size"].Unit)
		assert.EqualValues(t, len("value"), metrics["xfetch.size"].Data.(metricdata.Gauge[int64]).DataPoints[0].Value)
		durations := metrics["xfetch.load_duration"].Data.(metricdata.Histogram[float64]).DataPoints[0]
		assert.InDelta(t, 1, durations.Sum, 1e-9)
		require.Len(t, durations.Exemplars, 1)
		assert.Equal(t, request.TraceID(), trace.TraceID(durations.Exemplars[0].TraceID))

		require.NoError(t, registration.Unregister())
		assert.NotContains(t, r.collect(), "xfetch.hits")
	})
}

func TestACongestedClassIsNamedWhileItIsSo(t *testing.T) {
	withRig(t, options{}, func(t *testing.T, r *rig) {
		cache, stop := congested.Cache(t, "acme")
		_, err := xfetchotel.ObserveStats("orders", cache, r.config)
		require.NoError(t, err)
		limits := r.collect()["xfetch.origin_load_limit"].Data.(metricdata.Gauge[int64]).DataPoints
		require.Len(t, limits, 1)
		assert.Equal(t, "cache=orders,class=acme,origin=", text(limits[0].Attributes.ToSlice()))
		assert.Positive(t, limits[0].Value)
		stop()
		assert.NotContains(t, r.collect(), "xfetch.origin_load_limit")
	})
}

func TestInstrumentNamesWhatIsWrong(t *testing.T) {
	opts := options{}
	require.ErrorContains(t, xfetchotel.Instrument(&opts, xfetchotel.Config{}), "Name is required")
	opts.Name = "users"
	require.NoError(t, xfetchotel.Instrument(&opts, xfetchotel.Config{}))
	require.ErrorContains(t, xfetchotel.Instrument(&opts, xfetchotel.Config{}), "set already")
}

func TestAPipelineGoesUnderASampledLoadAndTheOthersLinkToIt(t *testing.T) {
	withRig(t, options{}, func(t *testing.T, r *rig) {
		first, host := r.tracer.Start(t.Context(), "first")
		second, guest := r.tracer.Start(t.Context(), "second")
		ctx := xfetchotel.PipelineContext([]context.Context{t.Context(), first, second, second, first})
		host.End()
		guest.End()
		assert.Equal(t, host.SpanContext(), trace.SpanContextFromContext(ctx))
		assert.Empty(t, r.ended("first")[0].Links())
		require.Len(t, r.ended("second")[0].Links(), 1)
		assert.Equal(t, host.SpanContext(), r.ended("second")[0].Links()[0].SpanContext)

		_, heartbeat := r.tracer.Start(xfetchotel.PipelineContext(nil), "heartbeat")
		assert.False(t, heartbeat.IsRecording())
	})
}
