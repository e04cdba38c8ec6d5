package telemetry_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/internal/telemetry"
)

func TestExporterFromEnvironment(t *testing.T) {
	type environment struct{ endpoint, tracesEndpoint, protocol, exporter, disabled string }
	const collector = "http://127.0.0.1:1"
	for name, c := range map[string]struct {
		environment
		on      bool
		refusal string
	}{
		"off with no variable":                    {},
		"off with an exporter and no endpoint":    {environment: environment{exporter: "otlp", protocol: "grpc", endpoint: " "}},
		"off with the exporter none":              {environment: environment{endpoint: collector, exporter: "none"}},
		"off when the SDK is disabled":            {environment: environment{endpoint: collector, disabled: "TRUE"}},
		"on with an endpoint":                     {environment: environment{endpoint: collector}, on: true},
		"on with an endpoint for traces":          {environment: environment{tracesEndpoint: collector}, on: true},
		"an endpoint with no scheme is refused":   {environment: environment{endpoint: "127.0.0.1:1"}, refusal: "must be an http:// or https:// URL"},
		"an endpoint with no host is refused":     {environment: environment{tracesEndpoint: "http://me:hunter2@:1"}, refusal: "must be an http:// or https:// URL"},
		"a protocol that is not there is refused": {environment: environment{endpoint: collector, protocol: "http/json"}, refusal: `"http/json"`},
		"another exporter is refused":             {environment: environment{endpoint: collector, exporter: "zipkin"}, refusal: `"zipkin"`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", c.endpoint)
			t.Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", c.tracesEndpoint)
			t.Setenv("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", c.protocol)
			t.Setenv("OTEL_TRACES_EXPORTER", c.exporter)
			t.Setenv("OTEL_SDK_DISABLED", c.disabled)
			exporter, err := telemetry.ExporterFromEnvironment(t.Context())
			if c.refusal != "" {
				require.ErrorContains(t, err, c.refusal)
				require.NotContains(t, err.Error(), "hunter2")
				return
			}
			require.NoError(t, err)
			require.Equal(t, c.on, exporter != nil)
		})
	}
}
