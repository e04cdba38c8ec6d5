package view

import (
	"errors"
	"path"
	"strconv"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/findings"
)

// Explanations has an entry for each run with the object, patch or entry that was asked for.
type Explanations struct {
	Explanations []Explanation `json:"stories"`
}

// Explanation is the history of an object, a patch or an entry in one run.
type Explanation struct {
	Run      string                    `json:"run"`
	Object   string                    `json:"object,omitempty"`
	Patch    *provenance.Patch         `json:"patch,omitempty"`
	Entry    *provenance.Entry         `json:"entry,omitempty"`
	Steps    []provenance.HistoryEntry `json:"steps"`
	Findings []findings.Finding        `json:"findings,omitempty"`
}

// Explain returns the history of subject: an object's name, or the FILE or FILE:LINE of a patch or an entry.
func (s Scope) Explain(subject string) (found Explanations, err error) {
	file, number, hasLine := strings.Cut(subject, ":")
	line, err := strconv.Atoi(number)
	found = s.writtenAt(path.Clean(file), line)
	if len(found.Explanations) > 0 {
		return found, nil
	}
	isPosition := hasLine && err == nil
	if extension := path.Ext(file); isPosition || extension == ".yaml" || extension == ".yml" {
		return found, NotFoundf("no run has a patch at %s, or an entry that changes objects; sluice tree lists them", subject)
	}
	return s.ExplainObject(subject)
}

// ExplainObject is [Scope.Explain] for a name that may look like a file's.
func (s Scope) ExplainObject(query string) (found Explanations, err error) {
	objects, err := s.find(query)
	for _, object := range objects {
		explanation := Explanation{Run: object.Run().Label(), Object: object.Name()}
		if s.Field == "" {
			explanation.Steps = object.History()
		} else {
			explanation.Steps = object.HistoryOf(s.Field)
		}
		if len(explanation.Steps) > 0 || s.Field == "" {
			found.Explanations = append(found.Explanations, explanation)
		}
		err = errors.Join(err, object.Run().Err())
	}
	if err == nil && len(found.Explanations) == 0 {
		err = s.noField(objects[0])
	}
	return found, err
}

func (s Scope) writtenAt(file string, line int) (found Explanations) {
	for _, run := range s.Runs {
		if !s.includes(run) {
			continue
		}
		for _, patch := range run.Patches {
			if patch.Covers(file, line) {
				found.Explanations = append(found.Explanations, explainPatch(run, patch, s.Visible))
			}
		}
		for _, entry := range run.Entries {
			if entry.Covers(file, line) {
				found.Explanations = append(found.Explanations, explainEntry(run, entry, s.Visible))
			}
		}
	}
	return found
}

func explainPatch(run *findings.RunReport, patch *provenance.Patch, shown provenance.Filter) Explanation {
	patch = patch.Filtered(shown)
	steps := append([]provenance.HistoryEntry{}, patch.History()...)
	return Explanation{Run: run.Run.Label(), Patch: patch, Steps: steps, Findings: findingsAt(run, patch.Source, patch.At)}
}

func explainEntry(run *findings.RunReport, entry *provenance.Entry, shown provenance.Filter) Explanation {
	entry = entry.Filtered(shown)
	steps := append([]provenance.HistoryEntry{}, entry.History()...)
	return Explanation{Run: run.Run.Label(), Entry: entry, Steps: steps, Findings: findingsAt(run, entry.Source, entry.At)}
}

func findingsAt(run *findings.RunReport, source, at string) (found []findings.Finding) {
	for _, finding := range run.Findings {
		if finding.At == at && finding.Source == source {
			found = append(found, finding)
		}
	}
	return found
}
