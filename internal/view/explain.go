package view

import (
	"errors"
	"path"
	"strconv"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/findings"
)

// Explanations has an entry for each run with the object or patch that was asked for.
type Explanations struct {
	Explanations []Explanation `json:"stories"`
}

// Explanation is the history of an object or a patch in one run.
type Explanation struct {
	Run      string                    `json:"run"`
	Object   string                    `json:"object,omitempty"`
	Patch    *provenance.Patch         `json:"patch,omitempty"`
	Steps    []provenance.HistoryEntry `json:"steps"`
	Findings []findings.Finding        `json:"findings,omitempty"`
}

// Explain returns the history of subject: an object's name, or a patch's FILE or FILE:LINE.
func (s Scope) Explain(subject string) (found Explanations, err error) {
	file, number, hasLine := strings.Cut(subject, ":")
	line, err := strconv.Atoi(number)
	found = s.patchesAt(path.Clean(file), line)
	if len(found.Explanations) > 0 {
		return found, nil
	}
	isPosition := hasLine && err == nil
	if extension := path.Ext(file); isPosition || extension == ".yaml" || extension == ".yml" {
		return found, NotFoundf("no run has a patch at %s; sluice tree lists them", subject)
	}
	return s.ExplainObject(subject)
}

// ExplainObject is [Scope.Explain] for a name that may look like a file's.
func (s Scope) ExplainObject(query string) (found Explanations, err error) {
	objects, err := s.find(query)
	for _, object := range objects {
		found.Explanations = append(found.Explanations, Explanation{Run: object.Run().Label(), Object: object.Name(), Steps: object.History()})
		err = errors.Join(err, object.Run().Err())
	}
	return found, err
}

func (s Scope) patchesAt(file string, line int) (found Explanations) {
	for _, run := range s.Runs {
		for _, patch := range run.Patches {
			if patch.Covers(file, line) && s.includes(run) {
				found.Explanations = append(found.Explanations, explainPatch(run, patch, s.Visible))
			}
		}
	}
	return found
}

func explainPatch(run *findings.RunReport, patch *provenance.Patch, shown provenance.Filter) Explanation {
	patch = patch.Filtered(shown)
	explanation := Explanation{Run: run.Run.Label(), Patch: patch, Steps: append([]provenance.HistoryEntry{}, patch.History()...)}
	for _, finding := range run.Findings {
		if finding.At == patch.At && finding.Source == patch.Source {
			explanation.Findings = append(explanation.Findings, finding)
		}
	}
	return explanation
}
