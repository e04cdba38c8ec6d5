package review

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// notRolledOut names the markers, the suspended objects and sources, and the sources at other refs, that keep differences from the cluster.
func notRolledOut(differences []diff.Difference, before, after []*provenance.Run) (sentences []string) {
	const appliesNothing = " is suspended, so it applies no change until it is resumed"
	sources := suspendedSources(before, after)
	for _, difference := range differences {
		o := cmp.Or(difference.Is, difference.Was)
		run := successorOf(o.Run(), after)
		switch suspended := suspendedAtOrAbove(run, before); {
		case difference.SkippedBy != "":
			sentences = union(sentences, []string{fmt.Sprintf("%s is marked %s, so its change is not applied", o.Name(), difference.SkippedBy)})
		case suspended != nil:
			sentences = union(sentences, []string{suspended.OwnerKind() + "/" + suspended.Name + appliesNothing})
		case isSuspended(o) && difference.Is != nil && kubeobj.IsHelmRelease(o.Final):
			sentences = union(sentences, []string{o.Name() + appliesNothing})
		case run != nil && sources[sourceOf(run)]:
			sentences = union(sentences, []string{sourceOf(run) + " is suspended, so it fetches no change until it is resumed"})
		case run != nil && run.OtherRef != "":
			sentences = union(sentences, []string{fmt.Sprintf("%s/%s takes %s of this repository, and gets a change of its files only from there", run.OwnerKind(), run.Name, run.OtherRef)})
		}
	}
	return sentences
}

// suspendedAtOrAbove returns the run itself if it is suspended, or a suspended one above it that would have to create it or change its spec.
func suspendedAtOrAbove(run *provenance.Run, before []*provenance.Run) *provenance.Run {
	for ; run != nil; run = run.Parent {
		if run.Spec.Kustomization.Suspend || (run.IsRelease() && run.Spec.Release.Spec.Suspend) {
			return run
		}
		earlier := successorOf(run, before)
		if earlier != nil && reflect.DeepEqual(earlier.Spec.Kustomization, run.Spec.Kustomization) && reflect.DeepEqual(earlier.Spec.Release, run.Spec.Release) {
			break
		}
	}
	return nil
}

// suspendedSources names the sources that are suspended before a change, and that the change cannot resume.
// A source that is declared in its own files never fetches the commit that resumes it.
func suspendedSources(before, after []*provenance.Run) map[string]bool {
	suspended := map[string]bool{}
	for _, run := range before {
		for _, o := range run.Rendered() {
			if isSource(o) && isSuspended(o) {
				suspended[o.Name()] = true
			}
		}
	}
	for _, run := range after {
		for _, o := range run.Rendered() {
			if isSource(o) && !isSuspended(o) && sourceOf(run) != o.Name() {
				delete(suspended, o.Name())
			}
		}
	}
	return suspended
}

// sourceOf names the source that a run's spec refers to. That of a chart is the one that the chart comes from.
func sourceOf(run *provenance.Run) string {
	namespace, _, _ := strings.Cut(run.Name, "/")
	if !run.IsRelease() {
		ref := run.Spec.Kustomization.SourceRef
		return kubeobj.ObjectName(ref.Kind, cmp.Or(ref.Namespace, namespace), ref.Name)
	}
	if chart := run.Spec.Release.Spec.Chart; chart != nil {
		ref := chart.Spec.SourceRef
		return kubeobj.ObjectName(ref.Kind, cmp.Or(ref.Namespace, namespace), ref.Name)
	}
	return helmspec.ChartSourceName(run.Spec.Release.Spec, namespace)
}

func isSource(o *provenance.Object) bool {
	return o.Final.GroupVersionKind().Group == sourcev1.GroupVersion.Group
}

func isSuspended(o *provenance.Object) bool {
	suspends, _ := o.Value("/spec/suspend")
	return suspends == true
}
