package findings

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/kustomize"
	"sigs.k8s.io/kustomize/kyaml/resid"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// explainAbsence explains a target that nothing in the repository comes close to.
func (a *analysis) explainAbsence(uses []*provenance.Patch, s selector, nearest *candidate) Finding {
	patch := uses[0]
	target := cmp.Or(patch.Use().Missing, patch.Use().Target)
	var near string
	if nearest != nil && nearest.isWorthNaming(s) {
		near = fmt.Sprintf("; the nearest is %s, which %s", nearest.timeline[nearest.now], nearest.mismatches[0].why)
	}
	if patch.Run().IsRelease() {
		return explainNotInChart(patch.Run(), target.Kind, near)
	}
	detail := "the build holds no such object" + near
	for _, omission := range patch.Run().Tree().Omitted {
		if omission.Why != filetree.OmitEmpty && strings.HasPrefix(omission.Path, rootDir(patch.Run())+"/") && mayHoldObjects(omission.Path) {
			return Finding{Detail: detail + "; " + omission.Explain(), Fix: "if the object is in " + omission.Path + ", let that file into the source"}
		}
	}
	if child := a.unrenderedChild(patch.Run()); child != "" && patch.Use().Spec {
		return Finding{
			Detail: fmt.Sprintf("%s. It may belong to the nested Kustomization %s, which was not rendered", detail, child),
			Fix:    "if so, move the patch to spec.patches of " + child, sluiceFix: `add "recursive: true" to this patch`, Edits: []Edit{{"recursive": "true"}},
		}
	}
	if finding, found := explainEmptyFiles(patch, detail); found {
		return finding
	}
	if release := a.suspectedRelease(uses, target); release != nil {
		return Finding{
			Detail: fmt.Sprintf("%s. It may be chart output of %s, which a Kustomization's patches do not reach", detail, release.Name()),
			Fix:    "move the patch to spec.postRenderers of " + release.Name() + ", or set a chart value",
		}
	}
	if isInComponent(patch.Step()) && !patch.Run().Spec.Kustomization.StrictPatches {
		return Finding{Severity: stages.Note, Detail: detail, Fix: "nothing, if the patch is meant for other users of the component"}
	}
	finding := Finding{Detail: detail + ". A patch does not reach an object that only the cluster has", Fix: "correct the target, or remove the patch"}
	if patch.Use().Spec {
		finding.sluiceFix = `if the object is in the cluster, add "live: true" to this patch; if it may be absent, add "optional: true"`
		finding.Edits = []Edit{{"live": "true"}, {"optional": "true"}}
	} else {
		finding.sluiceFix = `if the object is in the cluster, move the patch to the Flux Kustomization's spec.patches with "live: true"`
	}
	return finding
}

// isWorthNaming reports whether an unrelated object still helps the reader: it is in reach, and differs in one field only.
func (c *candidate) isWorthNaming(s selector) bool {
	if c.presence != inReach || len(c.mismatches) != 1 {
		return false
	}
	return s.has(nameField) || c.mismatches[0].field != kindField
}

// suspectedRelease returns a HelmRelease whose chart was not rendered and may hold the target, or nil.
func (a *analysis) suspectedRelease(uses []*provenance.Patch, target *kustomize.Selector) *provenance.Object {
	release := likelyRelease(uses, target.Kind, target.Name)
	if release == nil || a.isRendered(release) {
		return nil
	}
	namedAfterRelease := strings.Contains(target.Name, release.Identity().ID.Name)
	if namedAfterRelease || !holdsKind(uses[0].Run(), target.Kind) {
		return release
	}
	return nil
}

// unrenderedChild names a Flux Kustomization of the run whose objects are not known, if there is one.
func (a *analysis) unrenderedChild(run *provenance.Run) string {
	for _, o := range run.AllObjects() {
		id := o.Identity().ID
		_, deleted := o.DeletedBy()
		known := slices.ContainsFunc(a.runs, func(other *provenance.Run) bool {
			return other.Complete() && !other.IsRelease() && strings.HasSuffix(other.Name, id.Namespace+"/"+id.Name)
		})
		if id.Group == provenance.FluxGroup && !deleted && !known {
			return strings.TrimPrefix(o.Name(), "Kustomization/")
		}
	}
	return ""
}

func holdsKind(run *provenance.Run, kind string) bool {
	return slices.ContainsFunc(run.AllObjects(), func(o *provenance.Object) bool { return o.Identity().ID.Kind == kind })
}

// likelyRelease returns the HelmRelease whose chart may make an object of this kind and name.
func likelyRelease(uses []*provenance.Patch, kind, name string) *provenance.Object {
	if slices.Contains([]string{"HelmRelease", "Kustomization", "Namespace"}, kind) || strings.HasSuffix(kind, "Repository") {
		return nil
	}
	var likeliest *provenance.Object
	for _, use := range uses {
		for _, o := range use.Run().AllObjects() {
			id := o.Identity().ID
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

// explainEmptyFiles names the empty files that the patch's own kustomization lists, if there are any.
func explainEmptyFiles(patch *provenance.Patch, detail string) (Finding, bool) {
	var empty []string
	for i := range patch.Run().Steps()[:patch.Steps()[0]] {
		if step := patch.Run().Step(i); step.Kind == stages.StepResource && len(step.Effects) == 0 && step.At.Path() == patch.Step().At.Path() {
			empty = append(empty, step.File)
		}
	}
	if len(empty) == 0 {
		return Finding{}, false
	}
	finding := Finding{Detail: detail + ", and there are no objects in " + show.List(empty), Fix: "put the object there, or remove the patch"}
	// Flux's own instructions say to commit these files empty, with their patches, before bootstrap.
	if slices.ContainsFunc(empty, func(file string) bool { return strings.HasPrefix(path.Base(file), "gotk-") }) {
		finding.Severity = stages.Note
		finding.Fix = `nothing, if "flux bootstrap" has yet to fill those files`
	}
	return finding, true
}
