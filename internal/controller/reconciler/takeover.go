package reconciler

import (
	"context"
	"errors"
	"math"
	"slices"

	cliobject "github.com/fluxcd/cli-utils/pkg/object"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/policies"
	"github.com/sluice-gitops/sluice/internal/controller/policy"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
	"github.com/sluice-gitops/sluice/internal/history"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// inheritPolicies adds to the status the policies of the owners whose objects the run at the gate would take over.
// Otherwise a commit that moves an object, or renames its owner, would take its other changes past those policies.
func (g *gate) inheritPolicies(ctx context.Context) error {
	g.renamed = nil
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
		taken, kept, err := g.countTaken(ctx, former, rendered)
		if err != nil {
			return err
		}
		if taken == 0 {
			continue
		}
		if kept == 0 {
			g.renamed = &former
		}
		if err := g.inherit(ctx, former); err != nil {
			return err
		}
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

func (g *gate) inherit(ctx context.Context, former controller.Applier) error {
	theirs := &api.ChangeStatus{Policies: former.Runs.Policies}
	if _, err := policies.Of(ctx, g.env, former.Object, theirs); err != nil { // its status may lack the newest edit of a policy
		return err
	}
	for _, ref := range theirs.Policies {
		if ref.Through == "" {
			ref.Name = policy.NameFrom(g.self.Ref.Namespace, policy.KeyOf(former.Ref.Namespace, ref.Name))
			ref.Through = former.Ref.String()
			g.addInherited(ref)
		}
	}
	return nil
}

func (g *gate) addInherited(ref api.PolicyRef) {
	status := g.self.Runs
	isKnown := slices.ContainsFunc(status.Policies, func(own api.PolicyRef) bool { return own.Name == ref.Name && own.Generation == ref.Generation })
	if !isKnown {
		status.Policies = append(status.Policies, ref)
	}
}

// FullApply is the result of a run that has applied a render in full.
type FullApply struct {
	stages.Applied
	Run string
}

// LastFullApply returns nil if the log has none by the owner.
func LastFullApply(ctx context.Context, env *controller.Env, owner bus.Key) (*FullApply, error) {
	last, err := history.New(env.Engine.Bus, env.Engine.Content).LastApply(ctx, owner, math.MaxInt64)
	if err != nil {
		return nil, err
	}
	applied, found, err := controller.Payload(ctx, env.RunOf(last), stages.AppliedSlot)
	if !found {
		return nil, err
	}
	return &FullApply{Applied: applied, Run: last.Run}, nil
}

// countTaken counts the objects that another owner has applied, by whether they are in a render. An inventory alone
// would not do: it lists an object before the API server has let its owner write it, so any tenant could hold up any other.
func (g *gate) countTaken(ctx context.Context, former controller.Applier, rendered map[prune.ID]bool) (taken, kept int, _ error) {
	last, err := LastFullApply(ctx, g.env, former.Key)
	if last == nil {
		return 1, 1, err // the log is lost, so the inventory stands
	}
	var unproven map[string]bool
	if k, isKustomization := former.Object.(*api.Kustomization); isKustomization && g.isOtherTenant(k.Namespace, k.Spec.ServiceAccountName) {
		unproven = last.Unwritten()
	}
	for _, entry := range last.Inventory {
		switch id, _ := cliobject.ParseObjMetadata(entry.ID); {
		case last.Yielded[entry.ID] != "", unproven[entry.ID]:
		case rendered[id]:
			taken++
			g.noteTaken(id, last.Run)
		default:
			kept++
		}
	}
	return taken, kept, nil
}

// isOtherTenant reports whether an owner may lack the right to the objects at the gate.
func (g *gate) isOtherTenant(namespace, serviceAccount string) bool {
	return namespace != g.self.Ref.Namespace && g.env.Options.Targets.Impersonates(serviceAccount)
}

func (g *gate) noteTaken(id prune.ID, appliedBy string) {
	g.takenFrom[kubeobj.ObjectName(id.GroupKind.Kind, id.Namespace, id.Name)] = appliedBy
}
