package provenance

import (
	"fmt"
	"slices"
	"strings"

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
	Change
	Cause string `json:"cause"`
}

// Comparison is the differences between two states, and the runs that could not be compared.
type Comparison struct {
	Differences []Difference `json:"differences"`
	Skipped     []string     `json:"skipped"`
}

// Compare returns how the objects of the runs after differ from those before.
// A run that is incomplete on either side is left out, with all below it.
func Compare(before, after []*Run) Comparison { return Filter(nil).Compare(before, after) }

// Compare is [Compare] for the objects that pass.
func (f Filter) Compare(before, after []*Run) Comparison {
	comparison := Comparison{Differences: []Difference{}, Skipped: []string{}}
	incomplete := map[string]bool{}
	for _, run := range slices.Concat(before, after) {
		if !run.complete() && !incomplete[run.Label()] {
			incomplete[run.Label()], comparison.Skipped = true, append(comparison.Skipped, run.Label())
		}
	}
	was, is := f.Of(comparedObjects(before, incomplete)), f.Of(comparedObjects(after, incomplete))
	previous, current := byClusterKey(was), byClusterKey(is)
	pairRenamedHooks(was, is, previous, current)
	for _, o := range is {
		old := previous[o.clusterKey()]
		switch {
		case current[o.clusterKey()] != o:
		case old == nil:
			comparison.Differences = append(comparison.Differences, o.Creation())
		case !jsondoc.Equal(old.Document(), o.Document()):
			comparison.Differences = append(comparison.Differences, o.updateFrom(old))
		}
	}
	for _, old := range was {
		if current[old.clusterKey()] == nil && previous[old.clusterKey()] == old {
			comparison.Differences = append(comparison.Differences, old.removal(after))
		}
	}
	return comparison
}

// pairRenamedHooks files a hook under both of its names, since many have a random one or the revision's number.
func pairRenamedHooks(was, is []*Object, previous, current map[clusterKey]*Object) {
	for _, o := range is {
		if !o.IsHook() || previous[o.clusterKey()] != nil {
			continue
		}
		if i := slices.IndexFunc(was, func(old *Object) bool {
			return old.IsHook() && current[old.clusterKey()] == nil && old.run.Label() == o.run.Label() && old.run.Cluster == o.run.Cluster &&
				old.file() == o.file() && old.last().id.Kind == o.last().id.Kind
		}); i >= 0 {
			previous[o.clusterKey()], current[was[i].clusterKey()] = was[i], o
		}
	}
}

func comparedObjects(runs []*Run, incomplete map[string]bool) (objects []*Object) {
	for _, run := range runs {
		skipped := false
		for above := run; above != nil; above = above.Parent {
			skipped = skipped || incomplete[above.Label()]
		}
		if !skipped {
			objects = append(objects, run.final...)
		}
	}
	return objects
}

func byClusterKey(objects []*Object) map[clusterKey]*Object {
	index := make(map[clusterKey]*Object, len(objects))
	for _, o := range slices.Backward(objects) {
		index[o.clusterKey()] = o
	}
	return index
}

func (o *Object) difference(action Action) Difference {
	return Difference{Object: o.Name(), Run: o.run.Label(), Cluster: o.run.Cluster, Action: action}
}

// Creation describes the object as a new one.
func (o *Object) Creation() Difference {
	difference := o.difference(Create)
	difference.Cause = "from " + o.AuthorOf("").String()
	difference.Diff = unified("", toYAML(o.shown(o.fold().root, "")))
	return difference
}

func (o *Object) updateFrom(old *Object) Difference {
	difference := o.update(old.Document(), o.Document(), old, newVeil(o, old))
	if field := immutableChange(old, difference.Changes); field != "" && !o.IsHook() { // Helm makes a hook anew
		difference.MarkImmutable(o, jsondoc.FieldName(field)+" is immutable")
	}
	return difference
}

// Update describes the change from the object in the cluster to what applying this one would leave.
func (o *Object) Update(live, applied map[string]any, present Present) Difference {
	return o.update(live, applied, nil, present.inCluster(o, live))
}

// MarkImmutable notes that the difference changes an immutable field of o.
func (d *Difference) MarkImmutable(o *Object, why string) {
	if d.Action, d.Cause = Refuse, why+", and force is off"; o.run.IsRelease() {
		d.Cause = why + ", so the upgrade would fail"
		return
	}
	if o.run.Spec.Kustomization.Force || o.marked("/force", "enabled") {
		d.Action, d.Cause = Recreate, why+", so force deletes the object and creates it again"
	}
}

func (o *Object) update(before, after map[string]any, old *Object, veil veil) Difference {
	difference := o.difference(Update)
	shownAfter := newField(veil.over(after, ""), 0, "")
	for _, change := range jsondoc.Diff(before, after) {
		shown := Change{Object: o.Name(), Op: change.Op, Field: veil.redactPointer(change.Field), From: veil.over(change.From, change.Field), To: veil.over(change.To, change.Field)}
		if f := shownAfter.at(change.Field); change.Op == jsondoc.Replace && f != nil && shown.To == redact.Mask {
			f.scalar = redact.Mask + " (changed)"
		}
		difference.Changes = append(difference.Changes, CausedChange{Change: shown, Cause: o.causeOf(change, old)})
	}
	difference.Diff = unified(toYAML(veil.over(before, "")), toYAML(shownAfter.value()))
	return difference
}

func (o *Object) causeOf(change jsondoc.Change, old *Object) string {
	if change.Op != jsondoc.Remove {
		if o.fold().root.at(change.Field) == nil {
			return "set by the API server"
		}
		cause := o.AuthorOf(change.Field)
		if old != nil && cause.Kind == stages.StepResource && old.AuthorOf(change.Field).Kind != stages.StepResource && change.Op == jsondoc.Replace {
			return fmt.Sprintf("set by %s, and no longer by %s", cause, old.AuthorOf(change.Field))
		}
		return "set by " + cause.String()
	}
	if step, removed := o.remover(change); removed {
		return "removed by " + o.run.authorOf(step).String()
	}
	if old == nil {
		return "no longer rendered"
	}
	return "no longer set by " + old.AuthorOf(change.Field).String()
}

// remover returns the step that took away the field which change removes, or one above it.
func (o *Object) remover(change jsondoc.Change) (step int, found bool) {
	for _, e := range slices.Backward(o.events) {
		if slices.ContainsFunc(e.Changes, func(c jsondoc.Change) bool {
			return c.Op == jsondoc.Remove && (strings.HasPrefix(change.Field+"/", c.Field+"/") && !isIndex(c.Field) || jsondoc.Equal(c.From, change.From))
		}) {
			return e.step, true
		}
	}
	return 0, false
}

// removal describes an object of an earlier render that the runs after lack.
func (o *Object) removal(after []*Run) Difference {
	difference := o.difference(Prune)
	difference.Diff = unified(toYAML(o.shown(o.fold().root, "")), "")
	difference.Cause = "its " + o.run.kind() + " " + o.run.Name + " is gone"
	if successor := o.run.successorIn(after); successor != nil {
		difference.Cause = successor.WhyGone(o.first().String(), o.file())
	}
	if !o.run.prunes(after) || o.IsKept() {
		difference.Action = Orphan
	}
	return difference
}

// IsKept reports whether the object stays in the cluster when it is no longer rendered.
func (o *Object) IsKept() bool {
	if o.run.IsRelease() {
		return o.IsHook() || o.IsChartCRD() || strings.EqualFold(o.last().annotations[helmspec.KeepAnnotation], "keep")
	}
	return o.marked("/prune", "disabled")
}

func (r *Run) successorIn(after []*Run) *Run {
	if i := slices.IndexFunc(after, func(run *Run) bool { return run.Label() == r.Label() && run.Cluster == r.Cluster }); i >= 0 {
		return after[i]
	}
	return nil
}

// prunes reports whether what r no longer renders is deleted. If r itself is gone, its parent must delete it first.
func (r *Run) prunes(after []*Run) bool {
	if successor := r.successorIn(after); successor != nil {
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
	kept := slices.ContainsFunc(r.Parent.Find(r.kind()+"/"+r.Name), (*Object).IsKept)
	return !kept && r.Parent.prunes(after)
}

// WhyGone says why the run does not render an object, which came from file if that is known.
func (r *Run) WhyGone(name, file string) string {
	if found := r.Find(name); len(found) > 0 {
		o := found[0]
		if step, deleted := o.deletedBy(); deleted {
			return "deleted by " + r.authorOf(step).String()
		}
		return "now named " + o.Name() + " by " + o.AuthorOf("/metadata/name").String()
	}
	switch {
	case file == "":
		return "no longer rendered"
	case r.IsRelease():
		return "the chart " + r.chart + " does not render it, as " + file + " did"
	case !r.tree.HasFile(file):
		return file + " is gone"
	case slices.ContainsFunc(r.steps, func(step stages.Step) bool { return step.File == file || step.At.Path() == file }):
		return "no longer in " + file
	}
	return "the build no longer loads " + file
}
