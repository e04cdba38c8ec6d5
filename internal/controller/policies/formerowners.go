package policies

import (
	"context"
	"errors"
	"slices"

	cliobject "github.com/fluxcd/cli-utils/pkg/object"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api/changepolicy"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/policy"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/target"
	"github.com/sluice-gitops/sluice/store"
)

// maxFormerOwners bounds a status. A Fleet has one for each cluster.
const maxFormerOwners = 1000

// AddFormerOwner has the policies that select a deleted owner remember the run whose objects it leaves behind.
func AddFormerOwner(ctx context.Context, env *controller.Env, set policy.Set, owner controller.Ref, run string) error {
	former := changepolicy.FormerOwner{Kind: owner.Kind, Name: owner.Name, Run: run}
	for _, selecting := range set {
		before := selecting.Policy
		isOwn := selecting.Through == "" && selecting.Carrier == ""
		if !isOwn || slices.Contains(before.Status.FormerOwners, former) {
			continue
		}
		after := before.DeepCopy()
		all := slices.Concat(after.Status.FormerOwners, []changepolicy.FormerOwner{former})
		after.Status.FormerOwners = all[max(len(all)-maxFormerOwners, 0):]
		err := env.Client.Status().Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// LeftBehind is what a former owner had applied. It is zero if the log has lost that.
type LeftBehind struct {
	// Key names the owner's runs.
	Key            bus.Key
	Cluster        target.ClusterRef
	ServiceAccount string
	IDs            []prune.ID
	// Unproven is as [stages.Applied.Unproven] returns it.
	Unproven map[string]bool
	// Digest is what its status.appliedDigest said.
	Digest string
}

// LeftBy reads the run of a former owner of a policy. The log, unlike a status, has only what the owner was allowed to write.
func LeftBy(ctx context.Context, env *controller.Env, namespace string, former changepolicy.FormerOwner) (LeftBehind, error) {
	return cached(env, leftBehindKey{namespace, former.Run}, func() (left LeftBehind, _ error) {
		events, err := env.Engine.Log.Run(ctx, former.Run)
		if errors.Is(err, store.ErrNoRun) {
			return left, nil
		}
		if err != nil || events.First().Object.Namespace != namespace {
			return left, err
		}
		run := env.RunOf(events...)
		applied, _, appliedErr := controller.Payload(ctx, run, stages.AppliedSlot)
		spec, found, specErr := controller.Payload(ctx, run, stages.SpecSlot)
		if err := errors.Join(appliedErr, specErr); err != nil || !found {
			return left, err
		}
		settings := policy.SettingsOf(spec)
		left = LeftBehind{
			Key:            run.First().Object,
			Cluster:        target.ClusterOf(namespace, settings.KubeConfig),
			ServiceAccount: settings.ServiceAccountName,
			Unproven:       applied.Unproven(),
			Digest:         policy.Digest(run.Payloads(), settings),
		}
		for _, entry := range applied.Inventory {
			if id, err := cliobject.ParseObjMetadata(entry.ID); err == nil && applied.Yielded[entry.ID] == "" {
				left.IDs = append(left.IDs, id)
			}
		}
		return left, nil
	})
}
