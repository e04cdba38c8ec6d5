package view

import (
	"errors"
	"path"
	"strconv"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance"
)

// Stories are those of one object or patch, in each run that has it.
type Stories struct {
	Stories []Story `json:"stories"`
}

// Story is an object's or a patch's part in one run.
type Story struct {
	Run      string               `json:"run"`
	Object   string               `json:"object,omitempty"`
	Patch    *provenance.Patch    `json:"patch,omitempty"`
	Steps    []provenance.Episode `json:"steps"`
	Findings []provenance.Finding `json:"findings,omitempty"`
}

// Explain takes the name of an object, or a patch's FILE or FILE:LINE.
func (s Scope) Explain(subject string) (told Stories, err error) {
	file, number, hasLine := strings.Cut(subject, ":")
	line, err := strconv.Atoi(number)
	if told = s.patchesAt(path.Clean(file), line); len(told.Stories) > 0 {
		return told, nil
	}
	if extension := path.Ext(file); hasLine && err == nil || extension == ".yaml" || extension == ".yml" {
		return told, Absentf("no run has a patch at %s; sluice tree lists them", subject)
	}
	return s.ExplainObject(subject)
}

// ExplainObject is [Scope.Explain] for a name that may look like a file's.
func (s Scope) ExplainObject(query string) (told Stories, err error) {
	objects, err := s.find(query)
	for _, object := range objects {
		told.Stories = append(told.Stories, Story{Run: object.Run().Label(), Object: object.Name(), Steps: object.Story()})
		err = errors.Join(err, object.Run().Err())
	}
	return told, err
}

func (s Scope) patchesAt(file string, line int) (told Stories) {
	for _, run := range s.Runs {
		for _, patch := range run.Patches {
			if patch.Covers(file, line) && s.includes(run) {
				told.Stories = append(told.Stories, patchStory(run, patch, s.Reveals))
			}
		}
	}
	return told
}

func patchStory(run *provenance.RunReport, patch *provenance.Patch, shown provenance.Filter) Story {
	patch = patch.Narrowed(shown)
	story := Story{Run: run.Run.Label(), Patch: patch, Steps: append([]provenance.Episode{}, patch.Story()...)}
	for _, finding := range run.Findings {
		if finding.At == patch.At && finding.Source == patch.Source {
			story.Findings = append(story.Findings, finding)
		}
	}
	return story
}
