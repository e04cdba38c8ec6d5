package source

import (
	"context"

	"github.com/fluxcd/pkg/apis/meta"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/builder"

	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// MissingPrefix begins Flux's messages for a source that is not there, or has no artifact yet.
const MissingPrefix = "Source "

// Get reads a source from the cache. A source of a kind that the cluster lacks is not found.
func Get(ctx context.Context, env *controller.Env, ref controller.Ref) (sourcespec.View, error) {
	if kind, known := sourcespec.KindNamed(ref.Kind); known {
		object := kind.New()
		if err := env.Client.Get(ctx, ref.ObjectKey, object); !apimeta.IsNoMatchError(err) {
			return sourcespec.ViewOf(object), err
		}
	}
	return sourcespec.View{}, apierrors.NewNotFound(schema.GroupResource{Resource: ref.Kind}, ref.Name)
}

// Artifact returns the files that a source offers now, or a [decision.NotReadyError].
func Artifact(ctx context.Context, env *controller.Env, view sourcespec.View) (_ filetree.Artifact, metadata map[string]string, err error) {
	switch shown := view.GetArtifact(); {
	case env.Options.Scope.Fetches(view):
		known, err := readArtifactRecord(ctx, env, view)
		if err != nil || known.artifact.Exists() {
			return known.artifact.Files(), known.artifact.Metadata, err
		}
		if willBeRefetched(env, view) {
			return filetree.Artifact{}, nil, Fetching(view)
		}
	case shown != nil:
		tree, err := mirroredTree(ctx, env, view)
		return filetree.Artifact{Revision: shown.Revision, Tree: tree}, shown.Metadata, err
	}
	return filetree.Artifact{}, nil, awaitingArtifact(view)
}

// ShownArtifact is [Artifact] for a caller that also goes by the source's status. It waits while the log is ahead of that.
func ShownArtifact(ctx context.Context, env *controller.Env, view sourcespec.View) (filetree.Artifact, error) {
	if env.Options.Scope.Fetches(view) {
		known, err := readArtifactRecord(ctx, env, view)
		switch {
		case err != nil:
			return filetree.Artifact{}, err
		case known.artifact.Exists() && known.artifact.Version() == sourcespec.VersionOf(view.GetArtifact()):
			return known.artifact.Files(), nil
		case known.artifact.Exists() || willBeRefetched(env, view):
			return filetree.Artifact{}, Fetching(view)
		}
		return filetree.Artifact{}, awaitingArtifact(view)
	}
	artifact, _, err := Artifact(ctx, env, view)
	return artifact, err
}

func awaitingArtifact(view sourcespec.View) error {
	return decision.NotReady(meta.ArtifactFailedReason, MissingPrefix+"artifact not found, waiting for '%s'", view)
}

// willBeRefetched reports whether an artifact that the log lacks is about to be fetched
// again, as after a move from Flux. That is no failure of those who wait for it.
func willBeRefetched(env *controller.Env, view sourcespec.View) bool {
	_, pinnable := view.Pinned()
	fetchable := pinnable || !view.Suspended || canTakeOver(env, view)
	return view.GetArtifact() != nil && fetchable && controller.Ready(view.Object).Status != metav1.ConditionFalse
}

// Fetching is the error for a user of a source whose artifact is on its way.
func Fetching(view sourcespec.View) *decision.NotReadyError {
	return decision.NotReady(meta.ProgressingReason, "Fetching the artifact of '%s'", view)
}

// Offer is all that a source's users need to see of it. They are reconciled when it changes.
type Offer struct {
	artifact  sourcespec.Tarball
	fetched   bool
	suspended bool
	ready     metav1.ConditionStatus
	// reason tells all the members of a cycle of includes when it forms or is broken.
	reason string
}

// OfferOf returns the offer of a source.
func OfferOf(env *controller.Env, object sourcespec.Object) Offer {
	view := sourcespec.ViewOf(object)
	ready := controller.Ready(object)
	return Offer{
		artifact:  sourcespec.TarballOf(object.GetArtifact()),
		fetched:   env.Options.Scope.Fetches(view),
		suspended: view.Suspended,
		ready:     ready.Status,
		reason:    ready.Reason,
	}
}

// OnNewOffer passes the updates that change a source's [Offer].
func OnNewOffer(env *controller.Env) builder.Predicates {
	return controller.OnChangeOf(func(object sourcespec.Object) Offer { return OfferOf(env, object) })
}
