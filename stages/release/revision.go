package release

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
)

// revision is one of Helm's records of a release.
type revision releasev1.Release

func (r *revision) is(status common.Status) bool { return r.Info.Status == status }

// unlockedFrom starts the description that helm-controller, too, gives a revision that it unlocks.
const unlockedFrom = "Release unlocked from stale "

func unlockedDescription(pending common.Status) string {
	return fmt.Sprintf("%s'%s' state", unlockedFrom, pending)
}

// interrupted reports whether a revision is failed only because its client did not get to finish it.
func (r *revision) interrupted() bool {
	return r.is(common.StatusFailed) && strings.HasPrefix(r.Info.Description, unlockedFrom)
}

func (r *revision) wasInstalling() bool {
	return r.is(common.StatusPendingInstall) || r.Info.Description == unlockedDescription(common.StatusPendingInstall)
}

// succeeded reports whether a revision has ever been deployed. A rollback that fails supersedes a failed one too.
func (r *revision) succeeded() bool {
	completed := strings.HasSuffix(r.Info.Description, " complete") || strings.HasPrefix(r.Info.Description, "Rollback to ")
	wasDeployed := r.is(common.StatusSuperseded) && completed
	return r.is(common.StatusDeployed) || wasDeployed
}

// failed reports whether a revision's action has failed. An interrupted action has not.
func (r *revision) failed() bool {
	ended := r.is(common.StatusFailed) || r.is(common.StatusSuperseded)
	return ended && !r.succeeded() && !strings.HasPrefix(r.Info.Description, unlockedFrom)
}

// finished reports whether a revision's action ran to its end.
func (r *revision) finished() bool { return r.succeeded() || r.failed() }

// owns reports whether an object's annotations name the revision's release.
func (r *revision) owns(live metav1.Object) bool {
	return releaseOf(live) == helmspec.Identity{Name: r.Name, Namespace: r.Namespace}
}

// isYoungerThan reports whether an object was there before the revision began.
func (r *revision) isYoungerThan(live metav1.Object) bool {
	began := r.Info.LastDeployed.Truncate(time.Second) // as the API server's times are
	return live.GetCreationTimestamp().Time.Before(began)
}

// describesFailure reports whether Helm's description is that of a failure or an unlock. Another client may describe a success as it likes.
func (r *revision) describesFailure() bool {
	return strings.Contains(r.Info.Description, fmt.Sprintf(" %q failed: ", r.Name)) || strings.HasPrefix(r.Info.Description, unlockedFrom)
}

// The labels that hold [revisionMetadata].
const (
	revisionLabel   = "sluice.gitops/revision"
	ownerLabel      = "sluice.gitops/owner"
	runLabel        = "sluice.gitops/run"
	actionLabel     = "sluice.gitops/action"
	postRenderLabel = "sluice.gitops/shape"
	objectsLabel    = "sluice.gitops/objects"
)

// revisionMetadata is what Sluice adds to Helm's record of a revision. It is stored in the labels of the record's
// Secret, which are written together with the record, and which neither Helm's nor Flux's digests cover.
type revisionMetadata struct {
	// owner is the UID of the HelmRelease whose run made the revision.
	owner  string
	run    string
	action helmv2.ReleaseAction
	// postRender is [desired.postRender]. It is the only field that is set on another client's revision.
	postRender string
	// objects is [desired.objects].
	objects string
}

// metadata ignores labels that name another revision: Helm copies them to the next one, whoever makes it.
func (r *revision) metadata() revisionMetadata {
	if r.Labels[revisionLabel] != strconv.Itoa(r.Version) {
		return revisionMetadata{}
	}
	return revisionMetadata{r.Labels[ownerLabel], r.Labels[runLabel], helmv2.ReleaseAction(r.Labels[actionLabel]), r.Labels[postRenderLabel], r.Labels[objectsLabel]}
}

func (r *revision) setMetadata(m revisionMetadata) {
	r.Labels = labels.Merge(r.Labels, labels.Set{ // a new map: a rollback shares its own with the revision that it restores
		revisionLabel: strconv.Itoa(r.Version), ownerLabel: m.owner, runLabel: m.run, actionLabel: string(m.action),
		postRenderLabel: m.postRender, objectsLabel: m.objects,
	})
}

// removerLabel is on a revision that a remediation has begun to uninstall. Its value includes the revision's
// number, so a copy on a later revision does not match.
const removerLabel = "sluice.gitops/remover"

func (r *revision) removedBy(owner string) bool {
	return r.Labels[removerLabel] == labelValue([]any{owner, r.Version})
}

func (r *revision) setRemover(owner string) {
	r.Labels = labels.Merge(r.Labels, labels.Set{removerLabel: labelValue([]any{owner, r.Version})})
}

func (r *reconciliation) newMetadata(action helmv2.ReleaseAction, postRender, objects string) revisionMetadata {
	return revisionMetadata{string(r.object.UID), labelValue(r.job.Run), action, postRender, objects}
}

func (r *reconciliation) owns(stored *revision) bool {
	return stored != nil && stored.metadata().owner == string(r.object.UID)
}

// labelValue returns a digest that is short enough for a label.
func labelValue(value any) string { return digestJSON(value).Encoded()[:32] }
