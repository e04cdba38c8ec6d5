package fetch

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"go.yaml.in/yaml/v3"
)

// entriesKey is the line of an index under which its charts stand.
const entriesKey = "entries:"

func parseIndex(text []byte) (*index, error) {
	parsed := &index{}
	var err error
	if json.Valid(text) {
		err = json.Unmarshal(text, parsed)
	} else if parseByChart(text, parsed) != nil {
		// An alias may lead from one chart to another, and an error should have its true line.
		parsed = &index{}
		err = yaml.Unmarshal(text, parsed)
	}
	if mistyped, ok := errors.AsType[*yaml.TypeError](err); ok {
		err = errors.New(mistyped.Errors[0]) // there may be one for each line
	}
	if err == nil && parsed.APIVersion == "" {
		err = errors.New("it has no apiVersion")
	}
	if err != nil {
		return nil, failf(sourcev1.IndexationFailedReason, "%s is no index of charts: %w", indexFile, err)
	}
	return parsed, nil
}

// parseByChart gives the parser one chart at a time. It needs some 16 times the
// size of its text in memory, and a public index can have tens of megabytes.
func parseByChart(text []byte, into *index) error {
	var heading []byte
	start, offsets := 0, chartOffsets(text)
	if len(offsets) > 0 {
		var head struct{ Entries yaml.Node }
		if yaml.Unmarshal(text[:offsets[0]], &head) != nil || head.Entries.IsZero() {
			offsets = nil // that line is no key of the first document
		}
	}
	for _, end := range append(offsets, len(text)) {
		if err := yaml.Unmarshal(slices.Concat(heading, text[start:end]), into); err != nil {
			return err
		}
		heading, start = []byte(entriesKey+"\n"), end
	}
	return nil
}

// chartOffsets returns where the line with each chart's name starts, in an index in block style.
func chartOffsets(text []byte) (offsets []int) {
	offset, depth, within := 0, 0, false
	for line := range bytes.Lines(text) {
		content := bytes.TrimLeft(line, " ")
		switch indent := len(line) - len(content); {
		case !within:
			within = string(bytes.TrimRight(line, " \r\n")) == entriesKey
		case len(bytes.TrimSpace(content)) == 0, content[0] == '#':
		case indent == 0:
			return offsets
		case depth == 0, indent == depth && content[0] != '-':
			depth, offsets = indent, append(offsets, offset)
		}
		offset += len(line)
	}
	return offsets
}
