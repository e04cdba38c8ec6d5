package drift

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/object"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/ssa/jsondiff"
	"github.com/fluxcd/pkg/ssa/normalize"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/selector"
)

// Drift is a change to one object that a run should undo.
type Drift struct {
	// Object is Kind/namespace/name.
	Object string `json:"object"`
	// Manager is the field manager that made the change, if the API server recorded one.
	Manager string `json:"manager,omitempty"`
	// Fields are JSON pointers into the rendered object.
	Fields  []string `json:"fields,omitempty"`
	Deleted bool     `json:"deleted,omitempty"`

	watched *watched
	seen    *suspicion
}

// Slot holds the drift that started a run.
var Slot = stages.Slot[[]Drift](stages.DriftSlot)

func (d Drift) String() string {
	if d.Deleted {
		return d.Object + " was deleted"
	}
	sentence := d.Object + " was changed"
	if d.Manager != "" {
		sentence += " by " + d.Manager
	}
	const shown = 5
	separator := ": "
	for _, field := range d.Fields[:min(len(d.Fields), shown)] {
		sentence = sentence + separator + jsondoc.FieldName(field)
		separator = ", "
	}
	return sentence
}

// Desired is what an owner last made of its objects.
type Desired struct {
	// OwnerName is the name in its objects' owner labels.
	OwnerName string
	Objects   kubeobj.Objects
	Claims    []stages.Claim
	Ignore    []kustomizev1.IgnoreRule
}

// HasSuspects reports whether Confirm has anything to look at.
func (w *Watcher) HasSuspects(name types.NamespacedName) bool { return len(w.suspected(name)) > 0 }

func (w *Watcher) suspected(name types.NamespacedName) map[*watched]*suspicion {
	w.mu.Lock()
	defer w.mu.Unlock()
	suspected := map[*watched]*suspicion{}
	if o := w.owners[name]; o != nil {
		for _, object := range slices.Concat(slices.Collect(maps.Values(o.objects)), slices.Collect(maps.Values(o.unknown))) {
			if object.suspicion != nil {
				suspected[object] = object.suspicion
			}
		}
	}
	return suspected
}

// Confirm reads the suspected objects, and returns those that differ from what
// is desired. It forgets the others, and [Watcher.Repairing] these. Those
// that it could not read stay suspected, and come as an error beside the rest.
func (w *Watcher) Confirm(ctx context.Context, name types.NamespacedName, cluster client.Reader, desired Desired) ([]Drift, error) {
	rendered := map[object.ObjMetadata]*unstructured.Unstructured{}
	for _, want := range desired.Objects {
		id := object.UnstructuredToObjMetadata(want)
		rendered[id] = want
		id.Namespace = "" // it may be cluster-scoped
		rendered[id] = cmp.Or(rendered[id], want)
	}
	var drifts []Drift
	var unread error
	for object, seen := range w.suspected(name) {
		drift := Drift{Object: object.name(), Manager: seen.manager, watched: object, seen: seen}
		live := &unstructured.Unstructured{}
		live.SetGroupVersionKind(object.id.GroupKind.WithVersion(object.reference.Version))
		err := cluster.Get(ctx, client.ObjectKey{Namespace: object.id.Namespace, Name: object.id.Name}, live)
		drift.Deleted = apierrors.IsNotFound(err) || apimeta.IsNoMatchError(err)
		if err != nil && !drift.Deleted {
			unread = err
			continue
		}
		drifted := false
		if want := desiredFor(object.id, rendered); object.patched {
			drifted = !drift.Deleted && !patchHolds(live, object.reference, desired.Claims)
		} else if want != nil {
			drift.Fields = w.kind.driftedFields(types.NamespacedName{Namespace: name.Namespace, Name: desired.OwnerName}, want, live, seen.lost, desired.Ignore)
			drifted = len(drift.Fields) > 0
			if drift.Deleted {
				drifted = w.kind.shouldExist(want)
			}
		}
		if drifted {
			drifts = append(drifts, drift)
		} else {
			w.mu.Lock()
			drift.forget()
			w.mu.Unlock()
		}
	}
	slices.SortFunc(drifts, byObject)
	return drifts, unread
}

// desiredFor returns the rendered form of a live object, or nil. A chart may leave the namespace to Helm.
func desiredFor(id object.ObjMetadata, rendered map[object.ObjMetadata]*unstructured.Unstructured) *unstructured.Unstructured {
	if want := rendered[id]; want != nil {
		return want
	}
	want := rendered[object.ObjMetadata{GroupKind: id.GroupKind, Name: id.Name}]
	if want == nil || want.GetNamespace() != "" {
		return nil
	}
	want = want.DeepCopy()
	want.SetNamespace(id.Namespace)
	return want
}

// Merge returns the drifts of both lists, with the first's for an object that is in both.
func Merge(first, second []Drift) []Drift {
	all := slices.Concat(first, second)
	slices.SortStableFunc(all, byObject)
	return slices.CompactFunc(all, func(a, b Drift) bool { return a.Object == b.Object })
}

func byObject(a, b Drift) int { return strings.Compare(a.Object, b.Object) }

// Others returns the ids of the entries that are not among the drifts.
func Others(entries []kustomizev1.ResourceRef, drifts []Drift) (ids []string) {
	drifted := map[string]bool{}
	for _, drift := range drifts {
		drifted[drift.watched.reference.ID] = true
	}
	for _, entry := range entries {
		if !drifted[entry.ID] {
			ids = append(ids, entry.ID)
		}
	}
	return ids
}

// forget drops the suspicion, unless the watch has added to it meanwhile. The watcher's lock is held.
func (d Drift) forget() {
	if d.watched.suspicion == d.seen {
		d.watched.suspicion = nil
	}
}

func patchHolds(live *unstructured.Unstructured, reference kustomizev1.ResourceRef, claims []stages.Claim) bool {
	i := slices.IndexFunc(claims, func(claim stages.Claim) bool { return claim.Object.ID == reference.ID })
	document, err := kubeobj.ContentOf(live)
	return i < 0 || len(claims[i].Edits) == 0 || err != nil || claims[i].Edits[0].Holds(document)
}

// shouldExist is false for a Job that asks to be cleaned up: it would run again at once, for ever.
func (k Kind) shouldExist(want *unstructured.Unstructured) bool {
	_, expires, _ := unstructured.NestedFieldNoCopy(want.Object, "spec", "ttlSecondsAfterFinished")
	return !k.isUnmanaged(want) && !expires
}

// driftedFields returns the lost fields that Git sets, and that are still not ours and differ.
func (k Kind) driftedFields(owner types.NamespacedName, want, live *unstructured.Unstructured, lost *fieldpath.Set, rules []kustomizev1.IgnoreRule) (pointers []string) {
	if k.isUnmanaged(want) || k.isUnmanaged(live) || k.isOnlyCreated(want) {
		return nil
	}
	if live.GetLabels()[k.nameLabel()] == "" { // as after "kubectl replace"; the watch no longer sees it
		return []string{jsondoc.JoinPointer("/metadata/labels", k.nameLabel())}
	}
	if labels := live.GetLabels(); labels[k.nameLabel()] != owner.Name || labels[k.namespaceLabel()] != owner.Namespace {
		return nil // it is moving to another owner, and taking it back would get it pruned
	}
	if parent := Kustomizations.nameLabel(); k == HelmReleases && live.GetLabels()[parent] != want.GetLabels()[parent] {
		return nil // a Kustomization renders it too, as during a move, and the two watches would fight
	}
	want = want.DeepCopy()
	if normalize.Unstructured(want) != nil { // as it is applied: a Secret's stringData becomes data
		return nil
	}
	ignored := ignoredPaths(want, rules)
	lost.Difference(k.applied(live)).Leaves().Iterate(func(path fieldpath.Path) {
		pointer, wanted := follow(want.Object, path)
		_, actual := follow(live.Object, path)
		if pointer != "" && !jsondoc.Equal(wanted, actual) && !slices.ContainsFunc(ignored, func(prefix string) bool { return strings.HasPrefix(pointer+"/", prefix+"/") }) {
			pointers = append(pointers, pointer)
		}
	})
	return pointers
}

func ignoredPaths(object *unstructured.Unstructured, rules []kustomizev1.IgnoreRule) (paths []string) {
	for _, rule := range rules {
		if target, err := jsondiff.NewSelectorRegex(selector.From(rule.Target)); err == nil && target.MatchUnstructured(object) {
			paths = append(paths, rule.Paths...)
		}
	}
	return paths
}
