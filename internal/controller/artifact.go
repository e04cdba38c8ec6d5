package controller

import (
	"context"
	"io/fs"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/controller/archive"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/store"
)

// earlierSlot is an input of a source's run. With it, the newest run alone tells
// the last good artifact, however many fetches have failed since.
var earlierSlot = stages.Slot[earlier](stages.EarlierSlot)

// earlier is how a source stood when a run started.
type earlier struct {
	// Shown is what its status had.
	Shown version `json:"shown,omitzero"`
	// Kept is zero if that came from Flux, or from a log that was lost.
	Kept   keptArtifact `json:"kept,omitzero"`
	Failed bool         `json:"failed,omitempty"`
	// Suspended marks a run that fetches Shown again, by its hash alone.
	Suspended bool `json:"suspended,omitempty"`
}

// version tells one artifact of a source from another.
type version struct {
	Revision string `json:"revision"`
	Digest   string `json:"digest"`
}

func versionOf(artifact *meta.Artifact) version {
	if artifact == nil {
		return version{}
	}
	return version{artifact.Revision, artifact.Digest}
}

// keptArtifact is an artifact whose files the log holds.
type keptArtifact struct {
	sourcespec.Archive
	Revision string            `json:"revision"`
	Metadata map[string]string `json:"metadata,omitempty"`
	// Chart is set for a HelmChart, and Generation is that of the spec which gave it.
	Chart      sourcespec.ChartDetails `json:"chart,omitzero"`
	Generation int64                   `json:"generation,omitempty"`
}

func (k keptArtifact) exists() bool { return k.Digest != "" }

func (k keptArtifact) version() version { return version{k.Revision, k.Digest} }

// path holds the digest, so only a reader of the status can name it.
func (k keptArtifact) path(source sourceView) string {
	hash := strings.TrimPrefix(k.Digest, "sha256:")
	file := hash + ".tar.gz"
	switch source.kind {
	case sourcev1.HelmRepositoryKind:
		file = "index-" + hash + ".yaml"
	case sourcev1.HelmChartKind:
		file = hash + ".tgz"
	}
	return path.Join(strings.ToLower(source.kind), source.GetNamespace(), source.GetName(), file)
}

// fetched is what the log knows of a source.
type fetched struct {
	*run
	before  earlier
	details sourcespec.SourceDetails
	// artifact is the last good one. It is zero if the log has none to use.
	artifact keptArtifact
	// behind marks a log, as of a restored backup, that has not seen the artifact
	// in the status. To apply its own would take the cluster back in time.
	behind bool
}

func (a access) readSource(ctx context.Context, source sourceView) (known fetched, err error) {
	if known.run, err = a.newestRun(ctx, keyOf(source.kind, source.name())); err != nil || known.owner.UID != source.GetUID() {
		return known, err
	}
	if known.before, _, err = payload(ctx, known.run, earlierSlot); err != nil {
		return known, err
	}
	if known.details, _, err = payload(ctx, known.run, stages.SourceDetailsSlot); err != nil {
		return known, err
	}
	known.artifact = known.before.Kept
	if known.endedAs(store.Succeeded) {
		known.artifact = keptArtifact{Revision: known.Last().Revision, Metadata: known.details.Metadata}
		if source.kind == sourcev1.HelmChartKind {
			known.artifact.Chart, known.artifact.Generation = known.details.Chart, known.owner.Generation
		}
		if known.before.Suspended {
			known.artifact.Revision = known.before.Shown.Revision
		}
		if known.artifact.Archive, _, err = payload(ctx, known.run, stages.ArchiveSlot); err != nil {
			return known, err
		}
	}
	shown := versionOf(source.GetArtifact())
	unseen := shown.Digest != "" && shown != known.before.Shown && shown != known.artifact.version()
	if unseen || known.endedAs(store.Succeeded) && !known.artifact.exists() {
		return fetched{run: known.run, behind: true}, nil
	}
	return known, nil
}

// Artifacts serves the current artifact of each source that [Watch] keeps with these options.
func Artifacts(mgr manager.Manager, runs *engine.Engine, options Options) http.Handler {
	return archive.Handler(runs.NewPayloads().Content, access{engine: runs, client: mgr.GetClient(), scope: options.Scope}.findArchive)
}

func (a access) findArchive(ctx context.Context, wanted string) (sourcespec.Archive, error) {
	parts := strings.Split(wanted, "/")
	kind := slices.IndexFunc(sourceKinds(), func(kind string) bool { return strings.ToLower(kind) == parts[0] })
	if kind < 0 || len(parts) != 4 {
		return sourcespec.Archive{}, fs.ErrNotExist
	}
	source, err := a.cachedSource(ctx, sourceKinds()[kind], client.ObjectKey{Namespace: parts[1], Name: parts[2]})
	if apierrors.IsNotFound(err) || err == nil && !a.scope.keeps(source) {
		return sourcespec.Archive{}, fs.ErrNotExist
	}
	if err != nil {
		return sourcespec.Archive{}, err
	}
	known, err := a.readSource(ctx, source)
	if err != nil {
		return sourcespec.Archive{}, err
	}
	current := []keptArtifact{known.artifact}
	if known.before.Kept.version() == versionOf(source.GetArtifact()) {
		current = append(current, known.before.Kept) // the status has yet to catch up with the log
	}
	for _, artifact := range current {
		if artifact.exists() && artifact.path(source) == wanted {
			return artifact.Archive, nil
		}
	}
	return sourcespec.Archive{}, fs.ErrNotExist
}
