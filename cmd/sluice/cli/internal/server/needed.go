package server

import (
	"context"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	fleetv1 "github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/rollout"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// neededRuns finds the runs that the cluster's objects rely on for a rollback or a rollout.
type neededRuns struct {
	// cluster must read from the API server, since a cache may lack the newest healthy render.
	cluster client.Reader
	env     *controller.Env
}

// of returns the ids of an object's runs that retention must keep.
func (n neededRuns) of(ctx context.Context, key bus.Key) (ids []string, err error) {
	name := client.ObjectKey{Namespace: key.Namespace, Name: key.Name}
	switch {
	case key.Kind == kustomizev1.KustomizationKind:
		ids, err = n.ofKustomization(ctx, name)
	case key.Kind == helmv2.HelmReleaseKind:
		release := &api.HelmRelease{}
		err = n.cluster.Get(ctx, name, release)
		ids = rollbackTargets(release, release.Status.HealthyRenders)
	case key.Kind == fleetv1.Kind && key.Cluster != store.LocalCluster:
		ids, err = n.ofTrials(ctx, name, key)
	}
	if apierrors.IsNotFound(err) || apimeta.IsNoMatchError(err) {
		err = nil
	}
	return ids, err
}

// rollbackTargets returns the run that the object is rolled back to, or has been asked to, and those that a rollback by name can reach.
func rollbackTargets(object controller.Object, healthy api.HealthyRenders) (ids []string) {
	for _, render := range healthy {
		ids = append(ids, render.Run)
	}
	if active := *controller.ApplierOf(object).Rollback; active != nil {
		ids = append(ids, active.Run)
	}
	if asked, isAsked := api.ParseRollback(object.GetAnnotations()[api.RollbackAnnotation]); isAsked {
		ids = append(ids, asked.Run)
	}
	return ids
}

// ofKustomization adds, for a member, its last healthy run at the rollout that its Fleet would go back to.
func (n neededRuns) ofKustomization(ctx context.Context, name client.ObjectKey) ([]string, error) {
	k := &api.Kustomization{}
	err := n.cluster.Get(ctx, name, k)
	ids := rollbackTargets(k, k.Status.HealthyRenders)
	fleetName := k.Labels[rollout.FleetLabel]
	if err != nil || k.Spec.Member == nil || fleetName == "" {
		return ids, err
	}
	f := &fleetv1.Fleet{}
	if err := n.cluster.Get(ctx, client.ObjectKey{Namespace: k.Namespace, Name: fleetName}, f); err != nil {
		return ids, err
	}
	for _, kept := range rolloutsOf(f) {
		ids, err = n.addNewest(ctx, ids, controller.RunKey(k), func(run *controller.Run) (bool, error) {
			spec, _, err := controller.Payload(ctx, run, stages.SpecSlot)
			member := spec.Kustomization.Member
			return member != nil && member.Rollout == kept.ID, err
		})
		if err != nil {
			return nil, err
		}
	}
	return ids, nil
}

// ofTrials returns the trial renders of a Fleet's rollouts, and of its held change. Members whose turn is yet to come take their inputs from those.
func (n neededRuns) ofTrials(ctx context.Context, name client.ObjectKey, key bus.Key) (ids []string, err error) {
	f := &fleetv1.Fleet{}
	err = n.cluster.Get(ctx, name, f)
	if change := f.Status.Change; change != nil {
		for _, comparison := range change.Comparisons {
			ids = append(ids, comparison.To)
		}
	}
	rollouts := rolloutsOf(f)
	for i := 0; i < len(rollouts) && err == nil; i++ {
		ids, err = n.addNewest(ctx, ids, key, func(run *controller.Run) (bool, error) {
			return stages.SnapshotSlot.Digest(run.Inputs()) == rollouts[i].Inputs.Snapshot, nil
		})
	}
	return ids, err
}

// rolloutsOf returns a Fleet's current rollout, and the last good one.
func rolloutsOf(f *fleetv1.Fleet) []fleetv1.Rollout {
	rollouts := []fleetv1.Rollout{f.Status.Rollout}
	if good := f.Status.LastGood; good != nil {
		rollouts = append(rollouts, *good)
	}
	return rollouts
}

// addNewest adds the newest run that succeeded and matches. It passes over the runs that may be quiet, since those cannot be kept.
func (n neededRuns) addNewest(ctx context.Context, ids []string, key bus.Key, matches func(*controller.Run) (bool, error)) ([]string, error) {
	found, err := n.env.NewestRunWhere(ctx, key, func(run *controller.Run) (bool, error) {
		if !run.Succeeded() || run.Repeated() {
			return false, nil
		}
		return matches(run)
	})
	if found != nil {
		ids = append(ids, found.ID())
	}
	return ids, err
}
