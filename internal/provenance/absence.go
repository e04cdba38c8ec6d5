package provenance

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/resid"

	"github.com/sluice-gitops/sluice/stages"
)

// explainAbsence covers a target that nothing in the repository comes close to.
func (a *analysis) explainAbsence(uses []*Patch, s selector, nearest *candidate) Finding {
	patch := uses[0]
	target := cmp.Or(patch.use().Missing, patch.use().Target)
	var near string
	if nearest != nil && nearest.presence == inReach && len(nearest.mismatches) == 1 && (s.has(nameField) || nearest.mismatches[0].field != kindField) {
		near = fmt.Sprintf("; the nearest is %s, which %s", nearest.timeline[nearest.now], nearest.mismatches[0].why)
	}
	if patch.run.IsRelease() {
		return explainNotInChart(patch.run, target.Kind, near)
	}
	detail := "the build holds no such object" + near
	for _, omission := range patch.run.tree.Omitted {
		if strings.HasPrefix(omission.Path, patch.run.dir()+"/") && mayHoldObjects(omission.Path) {
			return Finding{Detail: detail + "; " + omission.Explain(), Fix: "if the object is in " + omission.Path + ", let that file into the source"}
		}
	}
	if child := a.unrenderedChild(patch.run); child != "" && patch.use().Spec {
		return Finding{
			Detail: fmt.Sprintf("%s. It may belong to the nested Kustomization %s, which was not rendered", detail, child),
			Fix:    `if so, add "recursive: true" to this patch`, Edits: []Edit{{"recursive": "true"}},
		}
	}
	if finding, found := explainEmptyFiles(patch, detail); found {
		return finding
	}
	if release := likelyRelease(uses, target.Kind, target.Name); release != nil && !a.isRendered(release) && (strings.Contains(target.Name, release.last().id.Name) || !holdsKind(patch.run, target.Kind)) {
		return Finding{
			Detail: fmt.Sprintf("%s. It may be chart output of %s, which a Kustomization's patches do not reach", detail, release.Name()),
			Fix:    "move the patch to spec.postRenderers of " + release.Name() + ", or set a chart value",
		}
	}
	finding := Finding{Detail: detail + ". A patch does not reach an object that only the cluster has"}
	if patch.use().Spec {
		finding.Fix = `if the object is in the cluster, add "live: true" to this patch; if it may be absent, add "optional: true"`
		finding.Edits = []Edit{{"live": "true"}, {"optional": "true"}}
	} else {
		finding.Fix = `if the object is in the cluster, move the patch to the Flux Kustomization's spec.patches with "live: true"; if not, remove it`
	}
	return finding
}

// unrenderedChild names a Flux Kustomization of the run whose objects are not known, if there is one.
func (a *analysis) unrenderedChild(run *Run) string {
	for _, o := range run.known {
		id := o.last().id
		_, deleted := o.deletedBy()
		known := slices.ContainsFunc(a.runs, func(other *Run) bool {
			return other.complete() && !other.IsRelease() && strings.HasSuffix(other.Name, id.Namespace+"/"+id.Name)
		})
		if id.Group == fluxGroup && !deleted && !known {
			return strings.TrimPrefix(o.Name(), "Kustomization/")
		}
	}
	return ""
}

func holdsKind(run *Run, kind string) bool {
	return slices.ContainsFunc(run.known, func(o *Object) bool { return o.last().id.Kind == kind })
}

// likelyRelease returns the HelmRelease whose chart may make an object of this kind and name.
func likelyRelease(uses []*Patch, kind, name string) *Object {
	if slices.Contains([]string{"HelmRelease", "Kustomization", "Namespace"}, kind) || strings.HasSuffix(kind, "Repository") {
		return nil
	}
	var likeliest *Object
	for _, use := range uses {
		for _, o := range use.run.known {
			id := o.last().id
			if !id.IsSelected(&resid.Gvk{Group: "helm.toolkit.fluxcd.io", Kind: "HelmRelease"}) {
				continue
			}
			if strings.Contains(name, id.Name) {
				return o
			}
			likeliest = cmp.Or(likeliest, o)
		}
	}
	return likeliest
}

// explainEmptyFiles blames the files that the patch's own kustomization lists, and that hold nothing.
func explainEmptyFiles(patch *Patch, detail string) (Finding, bool) {
	var empty []string
	for i := range patch.run.steps[:patch.steps[0]] {
		if step := &patch.run.steps[i]; step.Kind == stages.StepResource && len(step.Effects) == 0 && step.At.Path() == patch.step().At.Path() {
			empty = append(empty, step.File)
		}
	}
	if len(empty) == 0 {
		return Finding{}, false
	}
	finding := Finding{Detail: detail + ", and there are no objects in " + mention(empty), Fix: "put the object there, or remove the patch"}
	// Flux's own instructions say to commit these empty, with their patches, before bootstrap.
	if slices.ContainsFunc(empty, func(file string) bool { return strings.HasPrefix(path.Base(file), "gotk-") }) {
		finding.Severity, finding.Fix = stages.Note, `nothing, if "flux bootstrap" has yet to fill those files`
	}
	return finding, true
}
