package findings

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// presence is where an object is when a patch runs.
type presence int

const (
	inReach    presence = iota
	deleted             // an earlier step deleted it
	notYet              // a later step loads it
	outside             // the patch's base cannot see it
	below               // a nested Kustomization renders it
	unbuilt             // it is in a file that the build does not load
	inOtherRun          // an unrelated Kustomization renders it
)

// distance orders explanations: the smaller, the likelier that the author meant this object.
func (p presence) distance() int {
	return [...]int{inReach: 0, deleted: 1, notYet: 1, outside: 1, below: 2, unbuilt: 2, inOtherRun: 6}[p]
}

// candidate is an object that a patch may have been meant for.
type candidate struct {
	patch    *provenance.Patch
	presence presence
	// object is nil if the presence is unbuilt. file is set then.
	object *provenance.Object
	file   string
	// timeline[now] is the object as the patch saw it, or would have.
	timeline []provenance.Identity
	now      int

	mismatches []mismatch
	distance   int
}

// candidates lists the objects that the patch could have been meant for, nearest places first.
func (a *analysis) candidates(patch *provenance.Patch, everywhere bool) []candidate {
	var found []candidate
	at := patch.Steps()[0]
	for _, o := range patch.Run().AllObjects() {
		by, gone := o.DeletedBy()
		c := candidate{patch: patch, object: o, timeline: o.Timeline(), now: o.TimelineIndex(at)}
		switch {
		case gone && patch.Run().Step(by).Kind == stages.StepConfiguration && !sameLevel(patch.Step(), patch.Run().Step(o.CreatedBy())):
			continue
		case gone && by < at:
			c.presence = deleted
		case o.CreatedBy() > at:
			c.presence = notYet
		case o.ID() < patch.Step().Sees:
			c.presence = outside
		}
		found = append(found, c)
	}
	if !everywhere {
		return found
	}
	for _, run := range a.runs {
		if run == patch.Run() {
			continue
		}
		presence := inOtherRun
		if run.DescendsFrom(patch.Run()) {
			presence = below
		}
		for _, o := range run.Rendered() {
			found = append(found, candidate{patch: patch, presence: presence, object: o, timeline: o.Timeline(), now: o.TimelineIndex(patchTime(run, patch.Use()))})
		}
	}
	if patch.Run().IsRelease() {
		return found
	}
	return append(found, unbuiltCandidates(patch)...)
}

func sameLevel(a, b *stages.Step) bool { return slices.Equal(a.Within, b.Within) }

// patchTime returns the step before which use would run, if it were in this run's spec.patches.
func patchTime(run *provenance.Run, use *stages.PatchUse) int {
	later := []stages.Name{stages.Namespace, stages.PostBuild}
	if use.AfterNamespace {
		later = later[1:]
	}
	if i := slices.IndexFunc(run.Steps(), func(step stages.Step) bool { return slices.Contains(later, step.Stage) }); i >= 0 {
		return i
	}
	return len(run.Steps())
}

// maxUnbuiltFiles bounds the search of the source for one patch.
const maxUnbuiltFiles = 500

// unbuiltCandidates lists the objects in files that the run did not load, in and below the folders that it did.
func unbuiltCandidates(patch *provenance.Patch) []candidate {
	run := patch.Run()
	loaded := map[string]bool{}
	folders := map[string]bool{rootDir(run): true}
	for _, step := range run.Steps() {
		loaded[step.File] = true
		for _, inclusion := range step.Within {
			if remote, _ := filetree.SplitRemote(inclusion.Dir); remote == "" { // the user cannot add a file to a remote base
				folders[inclusion.Dir] = true
			}
		}
	}
	var found []candidate
	searched := 0
	for _, folder := range slices.Sorted(maps.Keys(folders)) {
		for file := range run.Tree().Below(folder) {
			if loaded[file.Path] || !mayHoldObjects(file.Path) || searched == maxUnbuiltFiles {
				continue
			}
			loaded[file.Path] = true
			searched++
			for _, document := range run.Documents(file.Path) {
				if fields, _ := document.(map[string]any); fields["kind"] != nil && fields["metadata"] != nil {
					found = append(found, candidate{patch: patch, presence: unbuilt, file: file.Path, timeline: []provenance.Identity{provenance.IdentityOf(fields, 0)}})
				}
			}
		}
	}
	return found
}

func mayHoldObjects(file string) bool {
	extension := strings.ToLower(path.Ext(file))
	isManifest := extension == ".yaml" || extension == ".yml" || extension == ".json"
	return isManifest && !strings.HasPrefix(strings.ToLower(path.Base(file)), "kustomization.")
}

// rootDir returns the folder of the run's root kustomization.
func rootDir(run *provenance.Run) string {
	return path.Clean(strings.TrimLeft(run.Spec.Kustomization.Path, "/"))
}

// kustomizationIn returns the kustomization file of dir, or "" if it has none.
func kustomizationIn(run *provenance.Run, dir string) string {
	for _, name := range []string{"kustomization.yaml", "kustomization.yml", "Kustomization"} {
		if file := path.Join(dir, name); run.Tree().HasFile(file) {
			return file
		}
	}
	return ""
}
