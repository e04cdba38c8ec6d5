package reconciler

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// MaskStatus returns the step that precedes each save of an object's status. It brings status.masking up to
// date with the newest run, and masks the names in status.deletions.
func MaskStatus(env *controller.Env, object controller.Object, run *controller.Run) func(context.Context) error {
	return func(ctx context.Context) (err error) {
		self := controller.ApplierOf(object)
		status := self.Runs
		deletions := self.Deletions
		_, hasRender := run.Render()
		isOwn := run.Owner.UID == object.GetUID()
		needsMasks := hasRender || *deletions != nil
		var secrets runSecrets
		if isOwn && needsMasks {
			secrets, err = readRunSecrets(ctx, env, object, run)
		}
		if secrets.known || status.Masking != nil {
			secrets.applied = run.Passed(stages.Apply)
			status.Masking = nextMasking(status.Masking, secrets, managedNames(object), *deletions)
		}
		below, belowErr := maskingOfAll(ctx, env, *deletions)
		*deletions = (*deletions).Masked(status.Masking, below)
		return errors.Join(err, belowErr)
	}
}

// nextMasking decides for each listed object how its name is shown, and whether it holds a secret. The run
// judges what it renders. Any other object keeps its mask, since the run may no longer have that secret.
func nextMasking(before *api.Masking, run runSecrets, inventory []string, deletions *api.Deletions) *api.Masking {
	isFirst := before == nil
	if isFirst {
		before = &api.Masking{}
	}
	appliedRender := run.applied && run.holds != nil
	next := &api.Masking{Names: map[string]string{}, Complete: before.Complete || appliedRender}
	held := sets.New(before.Holders...)
	for _, name := range inventory {
		digest := api.NameDigest(name)
		holds, isRendered := run.holds[name]
		shown := before.Show(name)
		if isRendered {
			shown = run.inNames.Redact(name)
		} else if isFirst {
			shown = run.anywhere.Redact(name)
		}
		if shown != name {
			next.Names[digest] = shown
		}
		isForeign := run.holds != nil && !isRendered && !before.Complete
		if holds || isForeign || held.Has(digest) {
			next.Holders = append(next.Holders, digest)
		}
	}
	slices.Sort(next.Holders)
	next.Holders = slices.Compact(next.Holders)

	maskUnlisted(next, before, run.anywhere, sets.New(inventory...), deletions)
	return next
}

// maskUnlisted adds the masks of the deletions that the inventory lacks, as Helm's can be.
func maskUnlisted(next, before *api.Masking, secrets redact.Redactor, inventory sets.Set[string], deletions *api.Deletions) {
	for _, group := range deletions.In() {
		for i, name := range group.Objects {
			digest := api.NameDigest(name)
			if i < len(group.Digests) {
				digest = group.Digests[i]
			}
			shown := cmp.Or(next.Names[digest], before.Names[digest], secrets.Redact(name))
			if !inventory.Has(name) && api.NameDigest(shown) != digest {
				next.Names[digest] = shown
			}
		}
	}
}

// maskingOfAll returns the masks of every Kustomization and HelmRelease, if a deletion would take their objects with it.
func maskingOfAll(ctx context.Context, env *controller.Env, deletions *api.Deletions) (*api.Masking, error) {
	if !slices.ContainsFunc(deletions.In(), func(group api.DeletionGroup) bool { return len(group.Takes) > 0 }) {
		return nil, nil
	}
	var kustomizations api.KustomizationList
	var releases api.HelmReleaseList
	err := env.Client.List(ctx, &kustomizations, client.UnsafeDisableDeepCopy)
	if err == nil && env.Options.Scope.Helm {
		err = env.Client.List(ctx, &releases, client.UnsafeDisableDeepCopy)
	}
	all := &api.Masking{Names: map[string]string{}}
	add := func(masking *api.Masking) {
		if masking != nil {
			maps.Copy(all.Names, masking.Names)
		}
	}
	for i := range kustomizations.Items {
		add(kustomizations.Items[i].Status.Masking)
	}
	for i := range releases.Items {
		add(releases.Items[i].Status.Masking)
	}
	return all, err
}
