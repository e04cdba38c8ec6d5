package cli

import (
	"context"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/internal/provenance/findings"
	"github.com/sluice-gitops/sluice/internal/review"
	"github.com/sluice-gitops/sluice/stages"
)

// compareWithRef compares each cluster with what it was at --ref.
func (f *diffFlags) compareWithRef(ctx context.Context, checkout *checkoutFlags, s *session) error {
	earlier, err := exportRevision(ctx, s.repository.top, f.ref)
	if err != nil {
		return err
	}
	defer earlier.remove()
	if err := s.addEarlierClusters(ctx, checkout, earlier); err != nil {
		return err
	}
	clusters, err := eachCluster(ctx, s, func(ctx context.Context, c *cluster) (review.Changes, error) {
		return s.changesOf(ctx, earlier.of(c), c)
	})
	if err != nil {
		return err
	}
	for _, changes := range clusters {
		for _, failure := range changes.Mended {
			s.console.Stderr.Note(failure.Run+" fails at "+f.ref, failure.Error)
		}
	}
	return f.showWithFailures(s, clusters...)
}

// changesOf compares a cluster with its earlier self, which is nil for a new one.
func (s *session) changesOf(ctx context.Context, then, now *cluster) (changes review.Changes, err error) {
	var was, is []*provenance.Run
	switch {
	case now.isGone:
		changes = review.NewChanges(diff.Compare(nil, nil))
		changes.Name = now.Name
		changes.NotRolledOut = []string{"the folder " + now.Options.Path + " is gone, so a cluster that still starts there fails, and keeps all its objects"}
		return changes, nil
	case then == nil:
		is, err = s.batch.Render(ctx, now.Options)
	default:
		was, is, err = s.batch.RenderChange(ctx, then.Options, now.Options)
	}
	if err != nil {
		return changes, err
	}
	before, err := findings.ExplainFailures(was)
	if err != nil {
		return changes, err
	}
	after, err := findings.ExplainFailures(is)
	if err != nil {
		return changes, err
	}
	if len(s.clusters) == 1 {
		s.printNotes(after, stages.ClusterAssumed) // a misspelt name would otherwise look like a cluster with no overrides
	}
	changes = review.Between(now.Cluster, before, after, now.checks.UnderFlux)
	if now.earlierFolder != "" && len(now.syncs) == 0 {
		changes.NotRolledOut = append(changes.NotRolledOut, "the folder "+then.Options.Path+" has become "+now.Options.Path+", and a cluster that starts at the old one fails until its path is changed by hand")
	}
	return changes, s.checkFleetClusters(now, after)
}
