package controller

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/store"
)

const (
	// cachedParents lets the many children of one parent share one reading of its render.
	cachedParents = 64
	// maxAncestors stops the walk up owner labels that someone has tied in a knot.
	maxAncestors = 32
)

// ParentOf returns the Kustomization that applied object, by its owner labels.
func ParentOf(object client.Object) (parent client.ObjectKey, found bool) {
	labels, group := object.GetLabels(), kustomizev1.GroupVersion.Group
	parent = client.ObjectKey{Namespace: labels[group+"/namespace"], Name: labels[group+"/name"]}
	return parent, parent.Namespace != "" && parent.Name != ""
}

// sourceName names the source of a Kustomization in the namespace given.
func sourceName(namespace string, spec api.KustomizationSpec) string {
	return kubeobj.ObjectName(spec.SourceRef.Kind, cmp.Or(spec.SourceRef.Namespace, namespace), spec.SourceRef.Name)
}

// record reads what the log holds of a run, as far as entry. A run whose
// payloads are lost counts as skipped, since explanations must not hold up runs.
func (a access) record(ctx context.Context, name client.ObjectKey, entry store.Entry) (*provenance.Run, error) {
	run := &provenance.Run{Name: name.String()}
	err := run.Load(ctx, a.engine.Payloads(entry))
	if store.Lost(err) {
		return &provenance.Run{Name: name.String(), Skipped: true}, nil
	}
	run.Source = sourceName(name.Namespace, run.Spec.Kustomization)
	if release := run.Spec.Release; release != nil {
		run.Source = helmspec.ChartSourceName(release.Spec, name.Namespace)
	}
	return run, err
}

// lastRender returns the event with the newest complete render, which may be a rollback's first.
func (a access) lastRender(ctx context.Context, name client.ObjectKey) (store.Entry, error) {
	return a.engine.Log.LastCallFor(ctx, a.runKeyOf(ctx, name), string(stages.Gate))
}

// child is a Kustomization or a HelmRelease as its parent rendered it.
type child struct {
	object  client.Object
	origins stages.Origins
}

// isAsRendered reports whether the fields of object that origins point into are those of the render.
func (c child) isAsRendered(object client.Object) bool {
	switch rendered := c.object.(type) {
	case *api.Kustomization:
		live, _ := object.(*api.Kustomization)
		return equality.Semantic.DeepEqual(rendered.Spec.Patches, live.Spec.Patches)
	case *api.HelmRelease:
		live, _ := object.(*api.HelmRelease)
		return equality.Semantic.DeepEqual(rendered.Spec.PostRenderers, live.Spec.PostRenderers) &&
			equality.Semantic.DeepEqual(rendered.Flux().GetValues(), live.Flux().GetValues())
	}
	return false
}

// addOrigins tells a run where its spec was written, if its parent's render says so.
func (p *pass) addOrigins(ctx context.Context, plan engine.Plan) error {
	defer spareTheRun(ctx)
	switch {
	case p.deleting() || p.rollback != nil:
		return nil
	case p.object.Spec.Member != nil:
		return p.addFleetOrigins(ctx, plan)
	}
	return p.addParentOrigins(ctx, applierOf(p.object), p.run, plan.Inputs)
}

// addParentOrigins fills the origins of the run that follows newest.
func (c appliers) addParentOrigins(ctx context.Context, self applier, newest *run, inputs *stages.Payloads) error {
	parent, found := ParentOf(self)
	if !found {
		return nil
	}
	children, err := c.childrenOf(ctx, parent)
	if err != nil {
		return err
	}
	rendered := children[self.name()]
	if rendered.isAsRendered(self.Object) {
		return stages.OriginsSlot.Put(ctx, inputs, rendered.origins)
	}
	// It was edited by hand, or the parent has yet to apply this render. What was known of the same spec holds.
	known, found, err := payload(ctx, newest, stages.OriginsSlot)
	if err != nil {
		return err
	}
	if newest.owner.UID != self.GetUID() {
		known = nil
	} else if found && newest.owner.Generation == self.GetGeneration() {
		return stages.OriginsSlot.Put(ctx, inputs, known)
	}
	// Of another spec no line is known, but it may still hold the secrets of either.
	if secrets := slices.Concat(known[""].Secrets, rendered.origins[""].Secrets); len(secrets) > 0 {
		return stages.OriginsSlot.Put(ctx, inputs, stages.Origins{"": {Secrets: slices.Compact(slices.Sorted(slices.Values(secrets)))}})
	}
	return nil
}

func (c appliers) childrenOf(ctx context.Context, parent client.ObjectKey) (map[kindName]child, error) {
	entry, err := c.lastRender(ctx, parent)
	if err != nil {
		return nil, err
	}
	type reader = func() (map[kindName]child, error)
	cached, _ := c.origins.Get(entry.Digest)
	read, known := cached.(reader)
	if !known {
		read = sync.OnceValues(func() (map[kindName]child, error) { return c.readChildren(ctx, parent, entry) })
		c.origins.Add(entry.Digest, read)
	}
	children, err := read()
	if err != nil {
		c.origins.Remove(entry.Digest)
	}
	return children, err
}

func (a access) readChildren(ctx context.Context, parent client.ObjectKey, entry store.Entry) (map[kindName]child, error) {
	run, err := a.record(ctx, parent, entry)
	if err != nil {
		return nil, err
	}
	children := map[kindName]child{}
	for _, object := range run.Rendered() {
		rendered := newApplier(object.Final.GetKind())
		if a.reconciles(object.Final) && runtime.DefaultUnstructuredConverter.FromUnstructured(object.Final.Object, rendered) == nil {
			view := applierOf(rendered)
			children[view.name()] = child{rendered, object.Origins(view.filesSource())}
		}
	}
	return children, nil
}

// reconciles reports whether a rendered object is of a kind that gets runs which render.
func (a access) reconciles(object *unstructured.Unstructured) bool {
	return kubeobj.IsFluxKustomization(object) || a.scope.Helm && kubeobj.IsHelmRelease(object)
}

// filesSource names the source that a's files are in, for positions.
func (a applier) filesSource() string {
	if release, ok := a.Object.(*api.HelmRelease); ok {
		return helmspec.ChartSourceName(release.Spec.HelmReleaseSpec, release.Namespace)
	}
	return a.source.String()
}

// ancestorAmong returns the cycle that applying objects would close, or "". Each
// of its members would take the next from its parent, and none could be pruned safely.
func (p *pass) ancestorAmong(ctx context.Context, objects kubeobj.Objects) string {
	self := client.ObjectKeyFromObject(p.object)
	chain, above := []string{self.String()}, p.object
	for range maxAncestors {
		parent, found := ParentOf(above)
		if !found || slices.Contains(chain, parent.String()) {
			break
		}
		chain = slices.Insert(chain, 0, parent.String())
		for _, object := range objects {
			if kubeobj.IsFluxKustomization(object) && client.ObjectKeyFromObject(object) == parent {
				return strings.Join(append(chain, parent.String()), " → ")
			}
		}
		if above = (&api.Kustomization{}); p.client.Get(ctx, parent, above) != nil {
			break
		}
	}
	return ""
}
