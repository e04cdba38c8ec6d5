package helm

import (
	"crypto/sha256"
	"fmt"
	"runtime"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

func FuzzAnIndexReadsByChartAsItDoesWhole(f *testing.F) {
	f.Add("apiVersion: v1\nentries:\n  a:\n  - version: 1.0.0\n    urls: [a.tgz]\n  b:\n    - version: \"2\"\n      created: |\n        x\ngenerated: now\n")
	f.Fuzz(func(t *testing.T, text string) {
		var whole, byChart index
		if yaml.Unmarshal([]byte(text), &whole) == nil && parseByChart([]byte(text), &byChart) == nil {
			require.Equal(t, whole, byChart)
		}
	})
}

// largeIndex returns an index of at least size bytes, whose entries look like those of a public repository.
func largeIndex(size int) []byte {
	const entry = `  - annotations:
      category: Infrastructure
      images: |
        - name: %[1]s
          image: registry.example.com/%[1]s:%[2]s-debian-12-r0
      licenses: Apache-2.0
    apiVersion: v2
    appVersion: %[2]s
    created: "2025-03-04T05:06:07.123456789Z"
    dependencies:
    - name: common
      repository: oci://registry.example.com/charts
      version: 2.x.x
    description: A server that keeps data in memory, and can be used as a database,
      a cache or a message broker.
    digest: %[3]x
    home: https://example.com
    keywords:
    - cache
    - database
    maintainers:
    - name: Example
      url: https://example.com/charts
    name: %[1]s
    urls:
    - https://charts.example.com/%[1]s-%[2]s.tgz
    version: %[2]s
`
	text := []byte("apiVersion: v1\nentries:\n")
	for chart := 0; len(text) < size; chart++ {
		name := fmt.Sprint("chart-", chart)
		text = fmt.Appendf(text, "  %s:\n", name)
		for minor := range 150 {
			version := fmt.Sprintf("1.%d.0", minor)
			text = fmt.Appendf(text, entry, name, version, sha256.Sum256([]byte(name+version)))
		}
	}
	return text
}

// BenchmarkParseIndex compares parsing by chart with parsing the whole index. What parsing by chart
// saves is the peak of the heap, and not the sum of the allocations.
func BenchmarkParseIndex(b *testing.B) {
	text := largeIndex(20 << 20)
	for _, parser := range []struct {
		name  string
		parse func([]byte, *index) error
	}{
		{"whole", func(text []byte, into *index) error { return yaml.Unmarshal(text, into) }},
		{"by chart", parseByChart},
	} {
		b.Run(parser.name, func(b *testing.B) {
			b.ReportAllocs()
			runtime.GC()
			stop := watchHeap()
			for b.Loop() {
				var parsed index
				require.NoError(b, parser.parse(text, &parsed))
				require.Len(b, parsed.Entries["chart-1"], 150)
			}
			b.ReportMetric(float64(stop()>>20), "peak-heap-MiB")
		})
	}
}

// watchHeap samples the size of the heap until stop is called, which returns the largest sample.
func watchHeap() (stop func() uint64) {
	result := make(chan uint64)
	go func() {
		ticker := time.NewTicker(5 * time.Millisecond)
		defer ticker.Stop()
		samples := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		var peak uint64
		for {
			select {
			case result <- peak:
				return
			case <-ticker.C:
				metrics.Read(samples)
				peak = max(peak, samples[0].Value.Uint64())
			}
		}
	}()
	return func() uint64 { return <-result }
}
