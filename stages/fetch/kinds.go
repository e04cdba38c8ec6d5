package fetch

import (
	"context"

	"github.com/sluice-gitops/sluice/stages/fetch/bucket"
	"github.com/sluice-gitops/sluice/stages/fetch/folder"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/snapshot"
	"github.com/sluice-gitops/sluice/stages/fetch/oci"
	"github.com/sluice-gitops/sluice/stages/fetch/tarball"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// fetchFunc fetches one source.
type fetchFunc func(context.Context, *session.Session) (snapshot.Snapshot, error)

// kinds is the table of source kinds: a field of the source, and the function that fetches it.
// An entry is nil unless its field is set.
func (s *Stage) kinds(source sourcespec.Source) []fetchFunc {
	return []fetchFunc{
		kind(source.Git, s.git.Fetch),
		kind(source.OCI, oci.Fetch),
		kind(source.Bucket, bucket.Fetch),
		kind(source.HelmRepository, s.helm.FetchIndex),
		kind(source.Chart, s.helm.FetchChart),
		kind(source.Tarball, tarball.Fetch),
		kind(source.Folder, folder.Fetch),
	}
}

func kind[T any](field *T, fetch func(context.Context, *session.Session, T) (snapshot.Snapshot, error)) fetchFunc {
	if field == nil {
		return nil
	}
	return func(ctx context.Context, current *session.Session) (snapshot.Snapshot, error) {
		return fetch(ctx, current, *field)
	}
}

// dispatch fetches a source of any kind in the table.
func (s *Stage) dispatch(ctx context.Context, current *session.Session, source sourcespec.Source) (snapshot.Snapshot, error) {
	for _, fetch := range s.kinds(source) {
		if fetch != nil {
			return fetch(ctx, current)
		}
	}
	return snapshot.Snapshot{}, failure.Newf(failure.UnsupportedReason, "the source is of a kind that this sluice does not know")
}
