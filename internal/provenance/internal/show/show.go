// Package show turns the values in a record into text. It masks nothing.
package show

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/stages/kit/phrase"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// Scalar returns a scalar as it was written, and "" for anything else.
func Scalar(value any) string {
	switch value.(type) {
	case nil, map[string]any, []any:
		return ""
	}
	return fmt.Sprint(value)
}

// JSON returns a value as one line of JSON.
func JSON(value any) string {
	var line strings.Builder
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // it was decoded from JSON
	return strings.TrimSpace(line.String())
}

// YAML returns a value as a YAML document.
func YAML(value any) string {
	text, err := yaml.Marshal(value)
	if err != nil {
		return redact.Mask // not for a value that came from JSON
	}
	return string(text)
}

// Diff returns the hunks of a unified diff, without its two header lines.
func Diff(before, after string) string {
	diff := udiff.Unified("", "", before, after)
	if start := strings.Index(diff, "@@"); start >= 0 {
		return diff[start:]
	}
	return ""
}

// List lists a few names in a sentence, and counts the rest.
func List(names []string) string {
	const listed = 3
	switch n := len(names); {
	case n == 1:
		return names[0]
	case n <= listed+1:
		return strings.Join(names[:n-1], ", ") + " and " + names[n-1]
	default:
		return strings.Join(names[:listed], ", ") + " and " + phrase.Count(n-listed, "other", "others")
	}
}
