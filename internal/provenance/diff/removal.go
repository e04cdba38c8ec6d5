package diff

import (
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// removal describes an object of an earlier render that the runs after lack.
func removal(o *provenance.Object, after []*provenance.Run) Difference {
	difference := newDifference(o, Prune)
	difference.Diff = show.Diff(o.YAML(), "")
	difference.Cause = "its " + o.Run().OwnerKind() + " " + o.Run().Name + " is gone"
	if successor := successorIn(o.Run(), after); successor != nil {
		difference.Cause = o.Run().WithOriginalPaths(WhyGone(successor, o.FirstIdentity().String(), o.File()))
	}
	if !prunes(o.Run(), after) || IsKept(o) {
		difference.Action = Orphan
	}
	kind, _ := o.Resource()
	difference.LosesData = difference.Action == Prune && kubeobj.HoldsData(kind)
	difference.Was = o
	return difference
}

// IsKept reports whether the object stays in the cluster when it is no longer rendered.
func IsKept(o *provenance.Object) bool {
	if o.Run().IsRelease() {
		return o.IsHook() || o.IsChartCRD() || strings.EqualFold(o.Identity().Annotations[helmspec.KeepAnnotation], "keep")
	}
	if o.Run().IsResourceSet() {
		return o.Identity().Annotations[kubeobj.OperatorGroup+"/prune"] == "disabled"
	}
	return kubeobj.IsKeptFromPrune(o.Final)
}

// successorIn returns the later run of the same Kustomization or HelmRelease, or nil.
func successorIn(r *provenance.Run, after []*provenance.Run) *provenance.Run {
	if i := slices.IndexFunc(after, func(run *provenance.Run) bool { return run.Label() == r.Label() && run.Cluster == r.Cluster }); i >= 0 {
		return after[i]
	}
	return nil
}

// prunes reports whether the objects that run no longer renders are deleted. If the run's
// own Kustomization or HelmRelease is gone, they are deleted only if its parent prunes it.
func prunes(run *provenance.Run, after []*provenance.Run) bool {
	if successor := successorIn(run, after); successor != nil {
		return successor.Spec.Kustomization.Prune || successor.Spec.Plain || successor.IsRelease()
	}
	switch {
	case !deletesWithOwner(run):
		return run.Spec.Plain
	case run.Parent == nil:
		return true
	}
	kept := slices.ContainsFunc(run.Parent.Find(run.OwnerKind()+"/"+run.Name), IsKept)
	return !kept && prunes(run.Parent, after)
}

// deletesWithOwner reports whether deleting the run's Kustomization or HelmRelease deletes its objects.
func deletesWithOwner(run *provenance.Run) bool {
	if release := run.Spec.Release; release != nil {
		return !release.Spec.Suspend
	}
	switch spec := run.Spec.Kustomization; {
	case spec.Suspend, spec.DeletionPolicy == kustomizev1.DeletionPolicyOrphan:
		return false
	case spec.DeletionPolicy == kustomizev1.DeletionPolicyDelete, spec.DeletionPolicy == kustomizev1.DeletionPolicyWaitForTermination:
		return true
	default:
		return spec.Prune
	}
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
	case r.IsResourceSet():
		return "no template of " + r.Label() + " makes it from the present inputs"
	case r.IsRelease():
		return "the chart " + r.Chart() + " does not render it, as " + file + " did"
	case slices.ContainsFunc(r.Tree().Omitted, func(omitted filetree.Omission) bool { return omitted.Covers(file) }):
		return r.Tree().Missing(file).Error()
	case !r.Tree().HasFile(file):
		return file + " is gone"
	case slices.ContainsFunc(r.Steps(), func(step stages.Step) bool { return step.File == file || step.At.Path() == file }):
		return "no longer in " + file
	}
	return "the build no longer loads " + file
}
