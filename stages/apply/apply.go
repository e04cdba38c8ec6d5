// Package apply makes the cluster match a run's objects, as Flux does: a staged server-side apply, then a prune of
// the objects that are in the inventory and not in the run.
//
// Start at [Stage.Run], and then [synchronization.run].
package apply

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/internal/fence"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

const (
	// dryRunConcurrency is Flux's default for --concurrent-ssa.
	dryRunConcurrency = 4
	// minTimeout is how long an apply may take if spec.timeout is shorter. Flux sets no bound, but an apply that hung
	// would block every later run.
	minTimeout = 10 * time.Minute
)

// Stage applies and prunes, in each Kustomization's cluster and as its user.
type Stage struct {
	Targets *target.Resolver
	// Hub is where Kustomizations are read, if that is not the cluster that the stage runs in.
	Hub client.Reader
	// Namespace is the one that Sluice itself runs in.
	Namespace string
	// FluxSources says that source-controller and its CRDs stay in use, so they are applied.
	FluxSources bool
	// OverrideManagers are field managers whose edits are undone, as kubectl's are.
	OverrideManagers []string
	// EarlyKinds are applied after CRDs, namespaces and classes, and before all else.
	EarlyKinds []schema.GroupKind
}

// Run applies the job's objects, or deletes the inventory if the owner is being
// deleted. Once it may write, it fills [stages.AppliedSlot] whatever happens.
func (s *Stage) Run(ctx context.Context, job *stages.Job) (stages.Result, error) {
	hub := cmp.Or[client.Reader](s.Hub, s.Targets.Own().Client)
	kustomization, owner, err := fence.Admitted(ctx, hub, job)
	if err != nil {
		return stages.Result{}, err
	}
	cluster, err := s.Targets.For(ctx, job.Namespace, &kustomization.Spec)
	if err == nil && owner.Deleting {
		err = s.Targets.CheckAccount(ctx, cluster)
	}
	switch unusable, ok := errors.AsType[*target.Error](err); {
	case ok && unusable.Gone && owner.Deleting:
		return abandonAll(ctx, job, kustomization.Status.Inventory.Entries, err)
	case ok:
		return stages.Result{}, stages.Fail(meta.ReconciliationFailedReason, err)
	case err != nil:
		return stages.Result{}, err
	}
	sync := s.newSynchronization(kustomization, cluster, fence.NewWriter(cluster.Client, hub, job, kustomization), owner.Deleting)
	sync.repairing = owner.Repairs != ""
	if sync.repairing { // a spec that is not applied yet must not make a repair write more
		applied, err := stages.SpecSlot.Get(ctx, job.Payloads)
		if err != nil {
			return stages.Result{}, err
		}
		kustomization.Spec.Ignore = slices.Concat(kustomization.Spec.Ignore, applied.Kustomization.Ignore)
	}
	sync.clearance, err = stages.ClearanceSlot.Get(ctx, job.Payloads)
	if err != nil && !errors.Is(err, stages.ErrEmptySlot) {
		return stages.Result{}, err
	}
	if !owner.Deleting {
		sync.objects, err = stages.ObjectsSlot.Get(ctx, job.Payloads)
		if err != nil {
			return stages.Result{}, err
		}
	}
	sync.redactor, err = stages.ReadSecrets(ctx, job.Payloads)
	if err != nil {
		return stages.Result{}, err
	}
	bounded, cancel := context.WithTimeout(ctx, max(kustomization.Spec.GetTimeout(), minTimeout))
	defer cancel()
	failure := sync.run(bounded)
	if err := stages.PutApplied(ctx, job.Payloads, sync.applied, sync.client.edits.undone); err != nil {
		return stages.Result{}, err
	}
	return stages.Result{Summary: sync.summary()}, failure
}
