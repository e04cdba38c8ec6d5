package controller

import (
	"cmp"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// appliers is what the controllers of Kustomizations and of HelmReleases share.
type appliers struct {
	access
	options Options
	// origins holds, by a parent's render, where it says that its children were written.
	origins *lru.Cache
	// watched are the kinds of applier that the cluster had when this process started.
	watched []string
}

// applier is what a Kustomization and a HelmRelease have in common. Its pointers lead into the object's status.
type applier struct {
	client.Object
	kind      string
	source    kindName
	dependsOn []api.Dependency

	runs               *api.RunStatus
	conditions         *[]metav1.Condition
	observedGeneration *int64
	handledRequest     *string
}

// kindName names an object of one of Flux's kinds.
type kindName struct {
	kind string
	client.ObjectKey
}

// String returns Kind/namespace/name.
func (n kindName) String() string { return kubeobj.ObjectName(n.kind, n.Namespace, n.Name) }

func ofKind(kind string, names ...kindName) (keys []client.ObjectKey) {
	for _, name := range names {
		if name.kind == kind {
			keys = append(keys, name.ObjectKey)
		}
	}
	return keys
}

// newApplier returns an empty object of kind.
func newApplier(kind string) client.Object {
	if kind == helmv2.HelmReleaseKind {
		return &api.HelmRelease{}
	}
	return &api.Kustomization{}
}

func newApplierList(kind string) client.ObjectList {
	if kind == helmv2.HelmReleaseKind {
		return &api.HelmReleaseList{}
	}
	return &api.KustomizationList{}
}

// applierOf returns the zero value for an object of another kind.
func applierOf(object client.Object) applier {
	switch object := object.(type) {
	case *api.Kustomization:
		status := &object.Status
		return applier{
			object, kustomizev1.KustomizationKind, kindName{object.Spec.SourceRef.Kind, sourceOf(object)}, object.Spec.DependsOn,
			&status.RunStatus, &status.Conditions, &status.ObservedGeneration, &status.LastHandledReconcileAt,
		}
	case *api.HelmRelease:
		status := &object.Status
		return applier{
			object, helmv2.HelmReleaseKind, chartOf(object), object.Spec.DependsOn,
			&status.RunStatus, &status.Conditions, &status.ObservedGeneration, &status.LastHandledReconcileAt,
		}
	}
	return applier{}
}

// chartOf names the source whose artifact is a release's chart. For spec.chart, that is the HelmChart made from it.
func chartOf(release *api.HelmRelease) kindName {
	switch spec := release.Spec; {
	case spec.ChartRef != nil:
		return kindName{spec.ChartRef.Kind, client.ObjectKey{Namespace: cmp.Or(spec.ChartRef.Namespace, release.Namespace), Name: spec.ChartRef.Name}}
	case spec.Chart != nil:
		name := helmv2.HelmRelease{ObjectMeta: release.ObjectMeta}.GetHelmChartName()
		return kindName{sourcev1.HelmChartKind, client.ObjectKey{Namespace: spec.Chart.GetNamespace(release.Namespace), Name: name}}
	}
	return kindName{}
}

func (a applier) name() kindName { return kindName{a.kind, client.ObjectKeyFromObject(a)} }

func (a applier) state() conditions { return conditions{a.conditions, a.GetGeneration()} }

// showObstacle reports whether the obstacle calls for another look after a while.
func (a applier) showObstacle(blocked *obstacle) (retry bool) {
	if blocked.reason == meta.ProgressingReason {
		a.state().progressing(inProgress, blocked.message)
		return false
	}
	*a.handledRequest = ownerOf(a).RequestedAt
	if blocked.stalls() {
		a.state().stalled(blocked.reason, blocked.message)
		*a.observedGeneration = a.GetGeneration()
		return false
	}
	a.state().failed(blocked.reason, blocked.message)
	return true
}

// showSuspended keeps a Ready object ready for its dependents, as Flux does.
func (a applier) showSuspended() {
	a.state().suspended()
	*a.handledRequest = ownerOf(a).RequestedAt
	if a.state().isReady() {
		*a.observedGeneration = a.GetGeneration()
	}
}
