// Package diff says how objects differ between two renders, or between a render and a cluster,
// and which step caused each difference. Secrets are masked. Start at [Compare].
package diff

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// Action is what a change of the repository does to an object in the cluster.
type Action string

// The actions.
const (
	Create Action = "create"
	Update Action = "update"
	// Recreate deletes the object and creates it again, since an immutable field changes under force.
	Recreate Action = "replace"
	// Refuse means that the API server would turn the change down.
	Refuse Action = "refused"
	Prune  Action = "delete"
	// Orphan leaves an object in the cluster that is no longer rendered.
	Orphan Action = "orphan"
)

// Difference is how one object differs between two renders, or a render and the cluster.
type Difference struct {
	Object  string `json:"object"`
	Run     string `json:"run"`
	Cluster string `json:"cluster,omitempty"`
	Action  Action `json:"action"`
	// Cause says why the object comes, goes, is replaced or is refused.
	Cause   string         `json:"cause,omitempty"`
	Changes []CausedChange `json:"changes,omitempty"`
	// Diff is a unified diff of the object's YAML, with secrets masked.
	Diff string `json:"diff,omitempty"`
}

// CausedChange is a changed field, and what changed it.
type CausedChange struct {
	provenance.Change
	Cause string `json:"cause"`
}

// Comparison is the differences between two states, and the runs that could not be compared.
type Comparison struct {
	Differences []Difference `json:"differences"`
	Skipped     []string     `json:"skipped"`
}

// Compare returns how the objects of the runs after differ from those before.
// A run that is incomplete on either side is left out, with all below it.
func Compare(before, after []*provenance.Run) Comparison {
	return CompareFiltered(provenance.Filter(nil), before, after)
}

// CompareFiltered is [Compare] for the objects that pass.
func CompareFiltered(f provenance.Filter, before, after []*provenance.Run) Comparison {
	comparison := Comparison{Differences: []Difference{}, Skipped: []string{}}
	incomplete := map[string]bool{}
	for _, run := range slices.Concat(before, after) {
		if !run.Complete() && !incomplete[run.Label()] {
			incomplete[run.Label()], comparison.Skipped = true, append(comparison.Skipped, run.Label())
		}
	}
	was, is := f.Of(comparedObjects(before, incomplete)), f.Of(comparedObjects(after, incomplete))
	previous, current := byClusterKey(was), byClusterKey(is)
	pairRenamedHooks(was, is, previous, current)
	for _, o := range is {
		old := previous[o.ClusterKey()]
		switch {
		case current[o.ClusterKey()] != o:
		case old == nil:
			comparison.Differences = append(comparison.Differences, Creation(o))
		case !jsondoc.Equal(old.Document(), o.Document()):
			comparison.Differences = append(comparison.Differences, betweenRenders(o, old))
		}
	}
	for _, old := range was {
		if current[old.ClusterKey()] == nil && previous[old.ClusterKey()] == old {
			comparison.Differences = append(comparison.Differences, removal(old, after))
		}
	}
	return comparison
}

// pairRenamedHooks files a hook under both of its names, since many have a random one or the revision's number.
func pairRenamedHooks(was, is []*provenance.Object, previous, current map[provenance.ClusterKey]*provenance.Object) {
	for _, o := range is {
		if !o.IsHook() || previous[o.ClusterKey()] != nil {
			continue
		}
		if i := slices.IndexFunc(was, func(old *provenance.Object) bool {
			return old.IsHook() && current[old.ClusterKey()] == nil && old.Run().Label() == o.Run().Label() && old.Run().Cluster == o.Run().Cluster &&
				old.File() == o.File() && old.Identity().ID.Kind == o.Identity().ID.Kind
		}); i >= 0 {
			previous[o.ClusterKey()], current[was[i].ClusterKey()] = was[i], o
		}
	}
}

func comparedObjects(runs []*provenance.Run, incomplete map[string]bool) (objects []*provenance.Object) {
	for _, run := range runs {
		skipped := false
		for above := run; above != nil; above = above.Parent {
			skipped = skipped || incomplete[above.Label()]
		}
		if !skipped {
			objects = append(objects, run.Rendered()...)
		}
	}
	return objects
}

func byClusterKey(objects []*provenance.Object) map[provenance.ClusterKey]*provenance.Object {
	index := make(map[provenance.ClusterKey]*provenance.Object, len(objects))
	for _, o := range slices.Backward(objects) {
		index[o.ClusterKey()] = o
	}
	return index
}

func newDifference(o *provenance.Object, action Action) Difference {
	return Difference{Object: o.Name(), Run: o.Run().Label(), Cluster: o.Run().Cluster, Action: action}
}

// Creation describes the object as a new one.
func Creation(o *provenance.Object) Difference {
	difference := newDifference(o, Create)
	difference.Cause = "from " + o.AuthorOf("").String()
	difference.Diff = show.Diff("", o.YAML())
	return difference
}

func betweenRenders(o *provenance.Object, old *provenance.Object) Difference {
	difference := newUpdate(o, old.Document(), o.Document(), old, provenance.NewRedactor(o, old))
	if field := immutableChange(old, difference.Changes); field != "" && !o.IsHook() { // Helm makes a hook anew
		difference.MarkImmutable(o, jsondoc.FieldName(field)+" is immutable")
	}
	return difference
}

// FromCluster describes the change from the object in the cluster to what applying this one would leave.
func FromCluster(o *provenance.Object, live, applied map[string]any, present provenance.ClusterSecrets) Difference {
	return newUpdate(o, live, applied, nil, present.Redactor(o, live))
}

// MarkImmutable notes that the difference changes an immutable field of o.
func (d *Difference) MarkImmutable(o *provenance.Object, why string) {
	if d.Action, d.Cause = Refuse, why+", and force is off"; o.Run().IsRelease() {
		d.Cause = why + ", so the upgrade would fail"
		return
	}
	if o.Run().Spec.Kustomization.Force || o.HasFluxMarker("/force", "enabled") {
		d.Action, d.Cause = Recreate, why+", so force deletes the object and creates it again"
	}
}

func newUpdate(o *provenance.Object, before, after map[string]any, old *provenance.Object, redactor provenance.Redactor) Difference {
	difference := newDifference(o, Update)
	shownAfter := redactor.Value(after, "")
	for _, change := range jsondoc.Diff(before, after) {
		shown := provenance.Change{Object: o.Name(), Op: change.Op, Field: redactor.Pointer(change.Field), From: redactor.Value(change.From, change.Field), To: redactor.Value(change.To, change.Field)}
		if change.Op == jsondoc.Replace && shown.To == redact.Mask {
			markChanged(shownAfter, change.Field)
		}
		difference.Changes = append(difference.Changes, CausedChange{Change: shown, Cause: causeOf(o, change, old)})
	}
	difference.Diff = show.Diff(show.YAML(redactor.Value(before, "")), show.YAML(shownAfter))
	return difference
}

// markChanged annotates the masked value at pointer, so that a diff shows a line for it.
func markChanged(document any, pointer string) {
	const changed = redact.Mask + " (changed)"
	if value, _ := jsondoc.ValueAt(document, pointer); value != redact.Mask {
		return
	}
	split := strings.LastIndex(pointer, "/")
	key := jsondoc.SplitPointer(pointer[split:])[0]
	parent, _ := jsondoc.ValueAt(document, pointer[:split])
	switch parent := parent.(type) {
	case map[string]any:
		parent[key] = changed
	case []any:
		index, _ := strconv.Atoi(key) // ValueAt has found the entry
		parent[index] = changed
	}
}

func causeOf(o *provenance.Object, change jsondoc.Change, old *provenance.Object) string {
	if change.Op != jsondoc.Remove {
		if !o.Has(change.Field) {
			return "set by the API server"
		}
		cause := o.AuthorOf(change.Field)
		if old != nil && cause.Kind == stages.StepResource && old.AuthorOf(change.Field).Kind != stages.StepResource && change.Op == jsondoc.Replace {
			return fmt.Sprintf("set by %s, and no longer by %s", cause, old.AuthorOf(change.Field))
		}
		return "set by " + cause.String()
	}
	if step, removed := o.RemovedBy(change); removed {
		return "removed by " + o.Run().StepAuthor(step).String()
	}
	if old == nil {
		return "no longer rendered"
	}
	return "no longer set by " + old.AuthorOf(change.Field).String()
}

// removal describes an object of an earlier render that the runs after lack.
func removal(o *provenance.Object, after []*provenance.Run) Difference {
	difference := newDifference(o, Prune)
	difference.Diff = show.Diff(o.YAML(), "")
	difference.Cause = "its " + o.Run().OwnerKind() + " " + o.Run().Name + " is gone"
	if successor := successorIn(o.Run(), after); successor != nil {
		difference.Cause = WhyGone(successor, o.FirstIdentity().String(), o.File())
	}
	if !prunes(o.Run(), after) || IsKept(o) {
		difference.Action = Orphan
	}
	return difference
}

// IsKept reports whether the object stays in the cluster when it is no longer rendered.
func IsKept(o *provenance.Object) bool {
	if o.Run().IsRelease() {
		return o.IsHook() || o.IsChartCRD() || strings.EqualFold(o.Identity().Annotations[helmspec.KeepAnnotation], "keep")
	}
	return o.HasFluxMarker("/prune", "disabled")
}

func successorIn(r *provenance.Run, after []*provenance.Run) *provenance.Run {
	if i := slices.IndexFunc(after, func(run *provenance.Run) bool { return run.Label() == r.Label() && run.Cluster == r.Cluster }); i >= 0 {
		return after[i]
	}
	return nil
}

// prunes reports whether what r no longer renders is deleted. If r itself is gone, its parent must delete it first.
func prunes(r *provenance.Run, after []*provenance.Run) bool {
	if successor := successorIn(r, after); successor != nil {
		return successor.Spec.Kustomization.Prune || successor.Spec.Plain || successor.IsRelease()
	}
	spec := r.Spec.Kustomization
	if release := r.Spec.Release; release != nil {
		spec.Prune, spec.Suspend = true, release.Spec.Suspend
	}
	deletes := spec.DeletionPolicy == "Delete" || spec.DeletionPolicy == "WaitForTermination" || spec.DeletionPolicy != "Orphan" && spec.Prune
	if r.Parent == nil || !deletes || spec.Suspend {
		return deletes && !spec.Suspend || r.Spec.Plain
	}
	kept := slices.ContainsFunc(r.Parent.Find(r.OwnerKind()+"/"+r.Name), IsKept)
	return !kept && prunes(r.Parent, after)
}

// WhyGone says why the run does not render an object, which came from file if that is known.
func WhyGone(r *provenance.Run, name, file string) string {
	if found := r.Find(name); len(found) > 0 {
		o := found[0]
		if step, deleted := o.DeletedBy(); deleted {
			return "deleted by " + r.StepAuthor(step).String()
		}
		return "now named " + o.Name() + " by " + o.AuthorOf("/metadata/name").String()
	}
	switch {
	case file == "":
		return "no longer rendered"
	case r.IsRelease():
		return "the chart " + r.Chart() + " does not render it, as " + file + " did"
	case !r.Tree().HasFile(file):
		return file + " is gone"
	case slices.ContainsFunc(r.Steps(), func(step stages.Step) bool { return step.File == file || step.At.Path() == file }):
		return "no longer in " + file
	}
	return "the build no longer loads " + file
}
