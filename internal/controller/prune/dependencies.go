package prune

import (
	"cmp"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// dependency is a Kustomization or a HelmRelease that another waits for.
type dependency struct {
	kind string
	name types.NamespacedName
}

// dependenciesOf resolves the spec.dependsOn of an object of kind in namespace.
func dependenciesOf(kind, namespace string, dependsOn []api.Dependency) (found []dependency) {
	for _, ref := range dependsOn {
		found = append(found, dependency{kind: cmp.Or(ref.Kind, kind), name: types.NamespacedName{Namespace: cmp.Or(ref.Namespace, namespace), Name: ref.Name}})
	}
	return found
}

// isHeldUp reports whether one of the dependencies cannot be counted on to become Ready while the run waits.
//
// A Kustomization is Ready while it waits for HelmReleases, so it holds nobody up. A HelmRelease at the gate is not. It
// therefore counts on no HelmRelease that is not Ready, since that one may be itself, or be waiting for its dependents in turn.
func (p planner) isHeldUp(state *peerState, dependencies []dependency) bool {
	seen := map[dependency]bool{}
	for queue := slices.Clone(dependencies); len(queue) > 0; queue = queue[1:] {
		if next := queue[0]; !seen[next] {
			seen[next] = true
			further, stuck := p.follow(state, next)
			if stuck {
				return true
			}
			queue = append(queue, further...)
		}
	}
	return false
}

// follow returns what a dependency waits for in turn, or reports that it is stuck.
func (p planner) follow(state *peerState, to dependency) (further []dependency, stuck bool) {
	if to.kind == helmv2.HelmReleaseKind {
		name := kubeobj.ObjectName(to.kind, to.name.Namespace, to.name.Name)
		switch release := state.releases.all[name]; {
		case release == nil:
			return nil, true
		case p.isOwnRelease(name):
			return nil, p.holdsUpgrade()
		case isReady(release.Generation, release.Status.Conditions):
			return nil, false
		default:
			stuck = p.holdsUpgrade() || release.Spec.Suspend || failsByItself(release.Status.Conditions)
			return dependenciesOf(to.kind, release.Namespace, release.Spec.DependsOn), stuck
		}
	}
	switch k := state.all[to.name]; {
	case k == nil:
		return nil, true
	case isReady(k.Generation, k.Status.Conditions):
		return nil, false
	default:
		return slices.Concat(dependenciesOf(to.kind, k.Namespace, k.Spec.DependsOn), checkedBy(k)), k.Spec.Suspend || failsByItself(k.Status.Conditions)
	}
}

// checkedBy returns the Kustomizations and HelmReleases that k's health checks wait for.
func checkedBy(k *api.Kustomization) (checked []dependency) {
	for _, check := range k.Spec.HealthChecks {
		checked = append(checked, dependency{kind: check.Kind, name: types.NamespacedName{Namespace: cmp.Or(check.Namespace, k.Namespace), Name: check.Name}})
	}
	if k.Spec.Wait {
		for _, id := range InventoryOf(k) {
			checked = append(checked, dependency{kind: id.GroupKind.Kind, name: types.NamespacedName{Namespace: id.Namespace, Name: id.Name}})
		}
	}
	return slices.DeleteFunc(checked, func(object dependency) bool {
		return object.kind != helmv2.HelmReleaseKind && object.kind != kustomizev1.KustomizationKind
	})
}

func failsByItself(conditions []metav1.Condition) bool {
	ready := apimeta.FindStatusCondition(conditions, meta.ReadyCondition)
	return ready != nil && ready.Status == metav1.ConditionFalse && ready.Reason != meta.DependencyNotReadyReason
}
