package helm

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"go.yaml.in/yaml/v3"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
)

// entriesKey is the line of an index that precedes its charts.
const entriesKey = "entries:"

// maxIndexItems bounds the [yamlpos.Items] that the parser is given at once.
const maxIndexItems = 1_000_000

func unmarshalYAML(text []byte, into any) error {
	if len(text) > maxIndexItems && yamlpos.Items(string(text)) > maxIndexItems {
		return fmt.Errorf("it cannot be read chart by chart, in parts of at most %d lines, commas and opening brackets", maxIndexItems)
	}
	return yaml.Unmarshal(text, into)
}

func parseIndex(text []byte) (*index, error) {
	parsed := &index{}
	var err error
	if json.Valid(text) {
		err = json.Unmarshal(text, parsed)
	} else if parseByChart(text, parsed) != nil {
		// Parse the whole index: an alias may refer to another chart, and an error should have the right line number.
		parsed = &index{}
		err = unmarshalYAML(text, parsed)
	}
	if mistyped, ok := errors.AsType[*yaml.TypeError](err); ok {
		err = errors.New(mistyped.Errors[0]) // there may be one for each line
	}
	if err == nil && parsed.APIVersion == "" {
		err = errors.New("it has no apiVersion")
	}
	if err != nil {
		return nil, failure.Newf(sourcev1.IndexationFailedReason, "%s is no index of charts: %w", indexFile, err)
	}
	return parsed, nil
}

// parseByChart gives the parser one chart at a time. The parser needs about 16 times the size of its input in
// memory, and a public index can have tens of megabytes. BenchmarkParseIndex measures the difference.
func parseByChart(text []byte, into *index) error {
	var heading []byte
	start := 0
	offsets := chartOffsets(text)
	if len(offsets) > 0 {
		var head struct{ Entries yaml.Node }
		if unmarshalYAML(text[:offsets[0]], &head) != nil || head.Entries.IsZero() {
			offsets = nil // "entries:" is not a key of the first document
		}
	}
	for _, end := range append(offsets, len(text)) {
		if err := unmarshalYAML(slices.Concat(heading, text[start:end]), into); err != nil {
			return err
		}
		heading = []byte(entriesKey + "\n")
		start = end
	}
	return nil
}

// chartOffsets returns where the line with each chart's name starts, in an index in block style.
func chartOffsets(text []byte) (offsets []int) {
	offset := 0
	depth := 0
	within := false
	for line := range bytes.Lines(text) {
		content := bytes.TrimLeft(line, " ")
		switch indent := len(line) - len(content); {
		case !within:
			within = string(bytes.TrimRight(line, " \r\n")) == entriesKey
		case len(bytes.TrimSpace(content)) == 0, content[0] == '#':
		case indent == 0:
			return offsets
		case depth == 0, indent == depth && content[0] != '-':
			depth = indent
			offsets = append(offsets, offset)
		}
		offset += len(line)
	}
	return offsets
}
