package chartrepo

import (
	"crypto/sha256"
	"fmt"
	"strings"
)

// LargeIndex is the text of an index with 500 bytes for each version. It also lists the chart "used" at used.tgz.
type LargeIndex struct {
	// charts has the entries of each chart, newest first.
	charts   []string
	versions int
}

// NewLargeIndex returns an index of charts with so many versions each.
func NewLargeIndex(charts, versions int) *LargeIndex {
	index := &LargeIndex{charts: make([]string, charts)}
	for i := range charts * versions {
		index.AddVersion(i % charts)
	}
	return index
}

// AddVersion gives the nth chart a new version.
func (x *LargeIndex) AddVersion(chart int) {
	x.versions++
	x.charts[chart] = fmt.Sprintf(`  - apiVersion: v2
    appVersion: 2.%[2]d.0
    created: "2026-01-01T00:00:00.%09[2]dZ"
    description: A chart that installs one of the many applications of this repository
    digest: %[3]x
    home: https://example.com/chart-%[1]d
    keywords:
    - application
    maintainers:
    - email: charts@example.com
      name: Maintainers
    name: chart-%[1]d
    urls:
    - https://example.com/chart-%[1]d-1.%[2]d.0.tgz
    version: 1.%[2]d.0
`, chart, x.versions, sha256.Sum256(fmt.Append(nil, x.versions))) + x.charts[chart]
}

// Text returns index.yaml.
func (x *LargeIndex) Text() []byte {
	var text strings.Builder
	text.WriteString("apiVersion: v1\nentries:\n")
	for i, entries := range x.charts {
		fmt.Fprintf(&text, "  chart-%d:\n%s", i, entries)
	}
	fmt.Fprintf(&text, "  used:\n  - {version: 1.0.0, urls: [used.tgz]}\ngenerated: \"2026-01-01T00:00:00.%09dZ\"\n", x.versions)
	return []byte(text.String())
}
