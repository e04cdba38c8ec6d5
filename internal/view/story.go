package view

import (
	"errors"
	"path"
	"strconv"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/findings"
)

// Explanations are those of one object or patch, in each run that has it.
type Explanations struct {
	Explanations []Explanation `json:"stories"`
}

// Explanation is an object's or a patch's part in one run.
type Explanation struct {
	Run      string                    `json:"run"`
	Object   string                    `json:"object,omitempty"`
	Patch    *provenance.Patch         `json:"patch,omitempty"`
	Steps    []provenance.HistoryEntry `json:"steps"`
	Findings []findings.Finding        `json:"findings,omitempty"`
}

// Explain takes the name of an object, or a patch's FILE or FILE:LINE.
func (s Scope) Explain(subject string) (told Explanations, err error) {
	file, number, hasLine := strings.Cut(subject, ":")
	line, err := strconv.Atoi(number)
	if told = s.patchesAt(path.Clean(file), line); len(told.Explanations) > 0 {
		return told, nil
	}
	if extension := path.Ext(file); hasLine && err == nil || extension == ".yaml" || extension == ".yml" {
		return told, NotFoundf("no run has a patch at %s; sluice tree lists them", subject)
	}
	return s.ExplainObject(subject)
}

// ExplainObject is [Scope.Explain] for a name that may look like a file's.
func (s Scope) ExplainObject(query string) (told Explanations, err error) {
	objects, err := s.find(query)
	for _, object := range objects {
		told.Explanations = append(told.Explanations, Explanation{Run: object.Run().Label(), Object: object.Name(), Steps: object.History()})
		err = errors.Join(err, object.Run().Err())
	}
	return told, err
}

func (s Scope) patchesAt(file string, line int) (told Explanations) {
	for _, run := range s.Runs {
		for _, patch := range run.Patches {
			if patch.Covers(file, line) && s.includes(run) {
				told.Explanations = append(told.Explanations, patchStory(run, patch, s.Visible))
			}
		}
	}
	return told
}

func patchStory(run *findings.RunReport, patch *provenance.Patch, shown provenance.Filter) Explanation {
	patch = patch.Filtered(shown)
	story := Explanation{Run: run.Run.Label(), Patch: patch, Steps: append([]provenance.HistoryEntry{}, patch.History()...)}
	for _, finding := range run.Findings {
		if finding.At == patch.At && finding.Source == patch.Source {
			story.Findings = append(story.Findings, finding)
		}
	}
	return story
}
