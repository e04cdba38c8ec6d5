package cli

import (
	"context"
	"fmt"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
)

// compareWithRun compares the session's runs with the run id, or with the run that was applied before it.
func (s *session) compareWithRun(ctx context.Context, id string, usePredecessor bool) (comparison diff.Comparison, err error) {
	if usePredecessor {
		id, err = s.history.AppliedBefore(ctx, id)
		if err != nil {
			return comparison, err
		}
	}
	before, err := s.history.Family(ctx, id)
	if err != nil {
		return comparison, err
	}
	s.noteFailures(before, "in run "+id)
	after := s.Records()
	if s.previewer != nil { // a checkout can hold more than the run's own Kustomization
		after = provenance.Subtree(after, before[0].Label())
		if len(after) == 0 {
			return comparison, fmt.Errorf("%s does not render %s of run %s", s.clusters[0].Options.Path, subjectOf(before[0]), id)
		}
	}
	return diff.Compare(before, after), nil
}

func subjectOf(run *provenance.Run) string {
	if run.IsRelease() {
		return "the HelmRelease " + run.Name + " (which needs --charts)"
	}
	return "the Kustomization " + run.Name
}

func (s *session) noteFailures(runs []*provenance.Run, when string) {
	for _, run := range runs {
		if run.Error != "" {
			s.console.Stderr.Note(run.Label()+" fails "+when, run.Error)
		}
	}
}
