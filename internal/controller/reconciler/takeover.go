package reconciler

import (
	"context"
	"errors"
	"slices"

	cliobject "github.com/fluxcd/cli-utils/pkg/object"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/policies"
	"github.com/sluice-gitops/sluice/internal/controller/policy"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// takeover is what the run at the gate would take from one other owner.
type takeover struct {
	from controller.Applier
	// ids are the objects, and appliedBy is the run that applied them. It is empty if the log has lost that run.
	ids       []prune.ID
	appliedBy string
	// isAll says that the other owner has no further objects.
	isAll    bool
	policies []api.PolicyRef
}

// inheritPolicies adds to the status the policies of the owners whose objects the run at the gate would take over.
// Otherwise a commit that moves an object, or renames its owner, would take its other changes past those policies.
func (g *gate) inheritPolicies(ctx context.Context) error {
	g.renamed = nil
	g.refusal = ""
	g.takenFrom = map[string]string{}
	all, err := policies.List(ctx, g.env)
	if len(all) == 0 {
		return err
	}
	objects, err := g.placedObjects(ctx)
	if err != nil {
		return err
	}
	owners, err := g.governed.OwnersOf(ctx, objects)
	if err != nil {
		return err
	}
	var others []client.Object
	for _, k := range owners.Kustomizations {
		others = append(others, k)
	}
	for _, release := range owners.Releases {
		others = append(others, release)
	}
	rendered := prune.IDsOf(objects)
	for _, other := range others {
		former := controller.ApplierOf(other)
		if other.GetUID() == g.self.Object.GetUID() || former.Runs.AppliedDigest == "" {
			continue
		}
		taken, isTaken, err := g.findTakeover(ctx, former, rendered)
		if err != nil {
			return err
		}
		if !isTaken {
			continue
		}
		taken.policies, err = g.policiesThrough(ctx, former)
		if err != nil {
			return err
		}
		g.addTakeover(ctx, taken)
	}
	return g.inheritFromFormerOwners(ctx, all, rendered, others)
}

// placedObjects returns the run's objects with the namespace that Helm gives to those of a chart.
func (g *gate) placedObjects(ctx context.Context) (kubeobj.Objects, error) {
	objects, _, objectsErr := controller.Payload(ctx, g.run, stages.ObjectsSlot)
	spec, _, specErr := controller.Payload(ctx, g.run, stages.SpecSlot)
	for _, object := range objects {
		if spec.Release != nil && object.GetNamespace() == "" {
			object.SetNamespace(helmspec.ReleaseNamespace(spec.Release.Spec, g.self.Ref.Namespace))
		}
	}
	return objects, errors.Join(objectsErr, specErr)
}

// policiesThrough returns the policies that select another owner, as the status of the object at the gate names them.
func (g *gate) policiesThrough(ctx context.Context, former controller.Applier) (refs []api.PolicyRef, _ error) {
	theirs := &api.ChangeStatus{Policies: former.Runs.Policies}
	if _, err := policies.Of(ctx, g.env, former.Object, theirs); err != nil { // its status may lack the newest edit of a policy
		return nil, err
	}
	for _, ref := range theirs.Policies {
		if ref.Through == "" {
			ref.Name = policy.NameFrom(g.self.Ref.Namespace, policy.KeyOf(former.Ref.Namespace, ref.Name))
			ref.Through = former.Ref.String()
			refs = append(refs, ref)
		}
	}
	return refs, nil
}

// addTakeover puts the run under the policies of the former owner. If the run has no right to the objects, it is refused
// instead: a hold would show a tenant that owner's names and fields, and the right may arrive just after the gate.
func (g *gate) addTakeover(ctx context.Context, taken takeover) {
	if id, found := g.findForbidden(ctx, taken); found {
		if len(taken.policies) > 0 {
			g.refusal = g.run.Redact(ctx, kubeobj.NameOfID(id)+" is forbidden: the ServiceAccount may not patch it")
		}
		return
	}
	for _, id := range taken.ids {
		if taken.appliedBy != "" {
			g.takenFrom[kubeobj.NameOfID(id)] = taken.appliedBy
		}
	}
	if taken.isAll {
		g.renamed = &taken.from
	}
	for _, ref := range taken.policies {
		g.addInherited(ref)
	}
}

func (g *gate) addInherited(ref api.PolicyRef) {
	status := g.self.Runs
	isKnown := slices.ContainsFunc(status.Policies, func(own api.PolicyRef) bool { return own.Name == ref.Name && own.Generation == ref.Generation })
	if !isKnown {
		status.Policies = append(status.Policies, ref)
	}
}

// findTakeover compares a render with what another owner has applied. An inventory alone would not do: it lists
// an object before the API server has let its owner write it, so any tenant could hold up any other.
func (g *gate) findTakeover(ctx context.Context, former controller.Applier, rendered map[prune.ID]bool) (_ takeover, found bool, _ error) {
	last, err := g.env.LastFullApply(ctx, former.Key)
	if err != nil {
		return takeover{}, false, err
	}
	applied, isKnown, err := controller.Payload(ctx, g.env.RunOf(last), stages.AppliedSlot)
	if !isKnown { // the log is lost, so the inventory stands
		taken := takeover{from: former}
		for _, entry := range former.Inventory() {
			if id, _ := cliobject.ParseObjMetadata(entry.ID); rendered[id] {
				taken.ids = append(taken.ids, id)
			}
		}
		return taken, true, err
	}
	var unproven map[string]bool
	if k, isKustomization := former.Object.(*api.Kustomization); isKustomization && g.isOtherTenant(k.Namespace, k.Spec.ServiceAccountName) {
		unproven = applied.Unproven()
	}
	taken := takeover{from: former, appliedBy: last.Run, isAll: true}
	for _, entry := range applied.Inventory {
		switch id, _ := cliobject.ParseObjMetadata(entry.ID); {
		case applied.Yielded[entry.ID] != "", unproven[entry.ID]:
		case rendered[id]:
			taken.ids = append(taken.ids, id)
		default:
			taken.isAll = false
		}
	}
	return taken, len(taken.ids) > 0, nil
}

// isOtherTenant reports whether one of two owners may lack the right to the other's objects. Namespace is that of the owner
// that is not at the gate, and serviceAccount is from the spec of the one in question.
func (g *gate) isOtherTenant(namespace, serviceAccount string) bool {
	return namespace != g.self.Ref.Namespace && g.env.Options.Targets.Impersonates(serviceAccount)
}

// findForbidden returns an object that the owner at the gate would take from another namespace's, and may not write.
func (g *gate) findForbidden(ctx context.Context, taken takeover) (_ prune.ID, found bool) {
	var access *api.KustomizationSpec
	switch self := g.self.Object.(type) {
	case *api.Kustomization:
		access = &self.Spec
	case *api.HelmRelease:
		access = target.AccessOf(&self.Spec.HelmReleaseSpec)
	}
	if !g.isOtherTenant(taken.from.Ref.Namespace, access.ServiceAccountName) {
		return prune.ID{}, false
	}
	for _, id := range taken.ids {
		if g.env.CannotApply(ctx, g.self.Ref.Namespace, access, id) {
			return id, true
		}
	}
	return prune.ID{}, false
}
