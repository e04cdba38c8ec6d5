package controller

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/fluxcd/cli-utils/pkg/object"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/controller/guard"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// byClaim indexes Kustomizations by the objects that they manage and still render.
const byClaim = "claim"

func claimKey(cluster string, id object.ObjMetadata) string { return cluster + " " + id.String() }

func claimKeys(indexed client.Object) (keys []string) {
	k, _ := indexed.(*api.Kustomization)
	cluster, dropped := clusterOf(k), k.Status.Deletions.Fates()
	for _, id := range inventoryOf(k) {
		if _, found := dropped[nameOf(id)]; !found {
			keys = append(keys, claimKey(cluster, id))
		}
	}
	return keys
}

func kustomizationKind() schema.GroupKind {
	return kustomizev1.GroupVersion.WithKind(kustomizev1.KustomizationKind).GroupKind()
}

func idOf(k *api.Kustomization) object.ObjMetadata {
	return object.ObjMetadata{GroupKind: kustomizationKind(), Namespace: k.Namespace, Name: k.Name}
}

// isDroppedBy reports whether parent is about to prune child, or would if it were let.
func isDroppedBy(parent, child *api.Kustomization) bool {
	return slices.ContainsFunc(parent.Status.Deletions.In(), func(group api.DeletionGroup) bool {
		return group.State != api.DeletionMoving && slices.Contains(group.Objects, nameOf(idOf(child)))
	})
}

// claimants returns the other Kustomizations that manage an object of cluster, and whose newest render has it.
func (p *pass) claimants(ctx context.Context, cluster string, id object.ObjMetadata) (found []neighbour, err error) {
	var list api.KustomizationList
	if err := p.client.List(ctx, &list, client.MatchingFields{byClaim: claimKey(cluster, id)}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	for i := range list.Items {
		k := &list.Items[i]
		if k.UID == p.object.UID || !k.DeletionTimestamp.IsZero() {
			continue
		}
		last, err := p.outlineOf(ctx, k)
		if err != nil {
			return nil, err
		}
		if last == nil || last.ids[id] {
			found = append(found, neighbour{k, cmp.Or(last, &outline{})})
		}
	}
	return found, nil
}

// heir returns the namespace/name of a Kustomization, other than those going, that renders an object, or "".
func (c *census) heir(ctx context.Context, cluster string, id object.ObjMetadata, going map[string]bool) (string, error) {
	candidates, err := c.claimants(ctx, cluster, id)
	for _, other := range c.renders {
		if other.ids[id] && clusterOf(other.Kustomization) == cluster {
			candidates = append(candidates, other)
		}
	}
	var names []string
	for _, other := range candidates {
		if name := namespacedName(other.Kustomization); !going[name] {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return "", err
	}
	return slices.Min(names), err
}

// removal works out all that would go with an object of cluster. going gains the Kustomizations among that.
func (c *census) removal(ctx context.Context, cluster string, id object.ObjMetadata, going map[string]bool) (guard.Removal, error) {
	removal := guard.Removal{ID: id}
	if id.GroupKind == fleet.GroupVersion().WithKind(fleet.Kind).GroupKind() {
		members, err := c.membersOf(ctx, client.ObjectKey{Namespace: id.Namespace, Name: id.Name})
		removal.Unseen = cluster != "" || slices.ContainsFunc(slices.Collect(maps.Values(members)), hasObjectsToDelete)
		return removal, err
	}
	if id.GroupKind != kustomizationKind() {
		return removal, nil
	}
	child := c.all[client.ObjectKey{Namespace: id.Namespace, Name: id.Name}]
	if removal.Unseen = cluster != ""; removal.Unseen || child == nil || going[namespacedName(child)] || !hasObjectsToDelete(child) {
		return removal, nil
	}
	going[namespacedName(child)] = true
	inventory := inventoryOf(child)
	loss := guard.Loss{Owner: namespacedName(child), OutOf: len(inventory)}
	for _, managed := range inventory {
		heir, err := c.heir(ctx, clusterOf(child), managed, going)
		if err != nil {
			return removal, err
		}
		if heir != "" {
			if err := c.awaitTakeover(ctx, heir, managed); err != nil {
				return removal, err
			}
			continue
		}
		below, err := c.removal(ctx, clusterOf(child), managed, going)
		if err != nil {
			return removal, err
		}
		loss.IDs, removal.Takes = append(loss.IDs, managed), append(removal.Takes, below.Takes...)
		removal.Unseen = removal.Unseen || below.Unseen
	}
	removal.Takes = slices.Insert(removal.Takes, 0, loss)
	return removal, nil
}

// awaitTakeover keeps a child until the heir of one of its objects has applied that.
// In between, no inventory would have it, and a commit that drops it would orphan it.
func (c *census) awaitTakeover(ctx context.Context, name string, id object.ObjMetadata) error {
	heir := c.all[parseName(name)]
	if heir == nil {
		return nil
	}
	ready := readyOf(heir.Status.Conditions).Status
	if c.taken[name] == nil {
		applied, err := c.engine.Log.Last(ctx, RunKey(heir), string(stages.Apply))
		if err != nil {
			return err
		}
		c.taken[name] = idSet{}
		if ready == metav1.ConditionTrue || applied.Run == heir.Status.AdmittedRun && applied.Outcome == store.Succeeded {
			for _, managed := range inventoryOf(heir) {
				c.taken[name][managed] = true
			}
		}
	}
	switch {
	case c.taken[name][id]:
	case ready == metav1.ConditionFalse:
		c.note(heir, stuck, true)
	default:
		c.note(heir, applying, true)
	}
	return nil
}
