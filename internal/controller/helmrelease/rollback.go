package helmrelease

import (
	"cmp"
	"context"
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/reconciler"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// rolledBackReason is for a HelmRelease whose release another one has rolled back.
const rolledBackReason = "ReleaseRolledBack"

// checkNoRollbackByOther keeps a renamed HelmRelease from taking over a release that is rolled back, and upgrading it to what was rejected.
func checkNoRollbackByOther(ctx context.Context, env *controller.Env, object *api.HelmRelease) error {
	wanted := helmspec.DesiredIdentity(object)
	if own, _ := helmspec.InstalledIdentity(object); own == wanted {
		return nil
	}
	var all api.HelmReleaseList
	if err := env.Client.List(ctx, &all, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	for i := range all.Items {
		other := &all.Items[i]
		if other.Status.Rollback == nil || other.UID == object.UID {
			continue
		}
		installed, _ := helmspec.InstalledIdentity(other)
		sameCluster := target.ClusterOf(other.Namespace, other.Spec.KubeConfig) == target.ClusterOf(object.Namespace, object.Spec.KubeConfig)
		if installed == wanted && sameCluster {
			return decision.NotReady(rolledBackReason, "the release %s is rolled back. To take it over: sluice rollback --release %s",
				wanted.Name, controller.ApplierOf(other).Ref)
		}
	}
	return nil
}

// addRollback makes the inputs those of the recorded render. Lookup still runs, to forecast what Helm would delete.
func addRollback(ctx context.Context, env *controller.Env, object *api.HelmRelease, newest *controller.Run, in *reconciler.Inputs) error {
	if err := checkTarget(ctx, env, object); err != nil {
		return err
	}
	self := controller.ApplierOf(object)
	id := in.Hold.Rollback.Run
	recorded, err := reconciler.LoadRollback(ctx, env, self, newest, id, in.Payloads)
	if err != nil {
		return err
	}
	then := &api.HelmRelease{ObjectMeta: object.ObjectMeta, Spec: api.HelmReleaseSpec{HelmReleaseSpec: recorded.Spec.Release.Spec}}
	if !hasSameAccess(object, &then.Spec.HelmReleaseSpec) {
		return reconciler.CannotRollBack(self, id, errors.New("it had another spec.kubeConfig or spec.serviceAccountName"))
	}
	if installed, found := helmspec.InstalledIdentity(object); found && installed != helmspec.DesiredIdentity(then) {
		return reconciler.CannotRollBack(self, id, errors.New("its release had another name or namespace"))
	}
	in.Payloads = recorded.Inputs
	in.Revision = recorded.Revision
	in.Work = applying(then)
	return nil
}

// foldHealthy lists the render of a finished run that left the release in sync and healthy. A run that did nothing to
// the release replaces no entry, since its random values may never have been installed.
func foldHealthy(status *api.HelmReleaseStatus, run *controller.Run, last result) {
	if !last.inSync || run.Owner.Deleting || last.released.Digest == "" {
		return
	}
	digest := last.released.Digest
	if run.IsRollback() {
		status.HealthyRenders = status.HealthyRenders.BackTo(digest)
	}
	isListed := len(status.HealthyRenders) > 0 && status.HealthyRenders[0].Digest == digest
	onlyRepeats := isListed && len(last.released.Actions) == 0
	if run.Succeeded() && !onlyRepeats {
		revision := cmp.Or(run.Last().Revision, status.LastAttemptedRevision)
		status.HealthyRenders = status.HealthyRenders.With(api.HealthyRender{Run: run.ID(), Revision: revision, Digest: digest})
	}
}
