package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// ExporterFromEnvironment returns the exporter that the OTEL_* variables ask
// for. It returns nil unless they name an endpoint.
func ExporterFromEnvironment(ctx context.Context) (sdktrace.SpanExporter, error) {
	endpoint := otlpSetting("ENDPOINT")
	exporter := strings.ToLower(setting("OTEL_TRACES_EXPORTER"))
	if endpoint == "" || exporter == "none" || strings.EqualFold(setting("OTEL_SDK_DISABLED"), "true") {
		return nil, nil
	}
	if exporter != "" && exporter != "otlp" {
		return nil, fmt.Errorf("OTEL_TRACES_EXPORTER: %q is neither otlp nor none", exporter)
	}
	// The library would fall back to localhost. The error does not quote the endpoint, which may hold a password.
	if !isHTTPURL(endpoint) {
		return nil, errors.New("the endpoint in OTEL_EXPORTER_OTLP_TRACES_ENDPOINT or OTEL_EXPORTER_OTLP_ENDPOINT must be an http:// or https:// URL")
	}
	switch protocol := strings.ToLower(otlpSetting("PROTOCOL")); protocol {
	case "", "http/protobuf":
		return otlptracehttp.New(ctx)
	case "grpc":
		return otlptracegrpc.New(ctx)
	default:
		return nil, fmt.Errorf("the protocol %q in OTEL_EXPORTER_OTLP_TRACES_PROTOCOL or OTEL_EXPORTER_OTLP_PROTOCOL is neither http/protobuf nor grpc", protocol)
	}
}

// otlpSetting prefers the variable for traces to the variable for all signals.
func otlpSetting(name string) string {
	return cmp.Or(setting("OTEL_EXPORTER_OTLP_TRACES_"+name), setting("OTEL_EXPORTER_OTLP_"+name))
}

func setting(name string) string { return strings.TrimSpace(os.Getenv(name)) }

func isHTTPURL(address string) bool {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Hostname() == "" {
		return false
	}
	return parsed.Scheme == "http" || parsed.Scheme == "https"
}
