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
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// duringRollback returns the inputs of a HelmRelease that may be rolled back. Current is what they are without a rollback.
func duringRollback(ctx context.Context, env *controller.Env, object *api.HelmRelease, newest *controller.Run, current runInputs) runInputs {
	self := controller.ApplierOf(object)
	hold, err := reconciler.HoldOf(ctx, env, self, newest, reconciler.OfferOf(current.revision, current.payloads, current.err))
	if err != nil {
		return runInputs{err: err}
	}
	if !hold.IsHolding() {
		current.hold = hold
		if hold.Rechecking {
			current.err = putRejectedAnswers(ctx, env, self, hold.Rollback.Rejected, current.payloads)
		}
		return current
	}
	in := newInputs(ctx, env, object)
	in.hold = hold
	if in.err == nil {
		in.err = in.addRollback(ctx, env, object, newest)
	}
	return in
}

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

// putRejectedAnswers has a recheck rendered with the revision number, lookups and random values of the rejected render.
// With new ones the two renders would differ whatever the inputs are.
func putRejectedAnswers(ctx context.Context, env *controller.Env, self controller.Applier, rejected string, inputs *stages.Payloads) error {
	found, err := env.NewestRunWhere(ctx, self.Key, func(run *controller.Run) (bool, error) {
		return stages.ObjectsSlot.Digest(run.Payloads()) == rejected && stages.AnswersSlot.IsSet(run.Payloads()), nil
	})
	if found != nil {
		stages.RejectedAnswersSlot.Refer(inputs, stages.AnswersSlot.Digest(found.Payloads()))
	}
	return err
}

// addRollback makes the inputs those of the recorded render. Lookup still runs, to forecast what Helm would delete.
func (in *runInputs) addRollback(ctx context.Context, env *controller.Env, object *api.HelmRelease, newest *controller.Run) error {
	if err := checkTarget(ctx, env, object); err != nil {
		return err
	}
	self := controller.ApplierOf(object)
	id := in.hold.Rollback.Run
	recorded, err := reconciler.LoadRollback(ctx, env, self, newest, id, in.payloads)
	if err != nil {
		return err
	}
	then := &api.HelmRelease{ObjectMeta: object.ObjectMeta, Spec: api.HelmReleaseSpec{HelmReleaseSpec: recorded.Spec.Release.Spec}}
	sameCluster := target.ClusterOf(object.Namespace, then.Spec.KubeConfig) == target.ClusterOf(object.Namespace, object.Spec.KubeConfig)
	if !sameCluster || then.Spec.ServiceAccountName != object.Spec.ServiceAccountName {
		return reconciler.CannotRollBack(self, id, errors.New("it had another spec.kubeConfig or spec.serviceAccountName"))
	}
	if installed, found := helmspec.InstalledIdentity(object); found && installed != helmspec.DesiredIdentity(then) {
		return reconciler.CannotRollBack(self, id, errors.New("its release had another name or namespace"))
	}
	in.payloads = recorded.Inputs
	in.revision = recorded.Revision
	in.work = applying(then)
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
