package review

import (
	"cmp"
	"fmt"
	"reflect"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// obstacles names the suspended objects, and the sources at other refs, that keep differences from the cluster.
func obstacles(differences []diff.Difference, before, after []*provenance.Run) (sentences []string) {
	const isSuspended = " is suspended, so it applies no change until it is resumed"
	for _, difference := range differences {
		o := cmp.Or(difference.Is, difference.Was)
		run := successorOf(o.Run(), after)
		suspends, _ := o.Value("/spec/suspend")
		switch suspended := suspendedAtOrAbove(run, before); {
		case suspended != nil:
			sentences = union(sentences, []string{suspended.OwnerKind() + "/" + suspended.Name + isSuspended})
		case suspends == true && difference.Is != nil && kubeobj.IsHelmRelease(o.Final):
			sentences = union(sentences, []string{o.Name() + isSuspended})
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
