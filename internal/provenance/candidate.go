package provenance

import (
	"path"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// presence is where an object is when a patch runs.
type presence int

const (
	inReach    presence = iota
	deleted             // an earlier step took it away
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
	patch    *Patch
	presence presence
	// object is nil for an unbuilt one, which has a file instead.
	object *Object
	file   string
	// timeline[now] is the object as the patch saw it, or would have.
	timeline []identity
	now      int

	mismatches []mismatch
	distance   int
}

// candidates lists all that the patch could have been meant for, nearest places first.
func (a *analysis) candidates(patch *Patch, everywhere bool) []candidate {
	var found []candidate
	at := patch.steps[0]
	for _, o := range patch.run.known {
		by, gone := o.deletedBy()
		c := candidate{patch: patch, object: o, timeline: o.timeline(), now: o.indexAt(at)}
		switch {
		case gone && patch.run.steps[by].Kind == stages.StepConfiguration && !sameLevel(patch.step(), &patch.run.steps[o.created()]):
			continue
		case gone && by < at:
			c.presence = deleted
		case o.created() > at:
			c.presence = notYet
		case o.id < patch.step().Sees:
			c.presence = outside
		}
		found = append(found, c)
	}
	if !everywhere {
		return found
	}
	for _, run := range a.runs {
		presence := inOtherRun
		if run.descendsFrom(patch.run) {
			presence = below
		}
		for i := 0; run != patch.run && i < len(run.final); i++ {
			o := run.final[i]
			found = append(found, candidate{patch: patch, presence: presence, object: o, timeline: o.timeline(), now: o.indexAt(run.patchTime(patch.use()))})
		}
	}
	if patch.run.IsRelease() {
		return found
	}
	return append(found, unbuiltCandidates(patch)...)
}

func sameLevel(a, b *stages.Step) bool { return slices.Equal(a.Within, b.Within) }

// patchTime returns the step before which use would run, were it in this run's spec.patches.
func (r *Run) patchTime(use *stages.PatchUse) int {
	later := []stages.Name{stages.Namespace, stages.PostBuild}
	if use.AfterNamespace {
		later = later[1:]
	}
	if i := slices.IndexFunc(r.steps, func(step stages.Step) bool { return slices.Contains(later, step.Stage) }); i >= 0 {
		return i
	}
	return len(r.steps)
}

// maxUnbuiltFiles bounds the search of the source for one patch.
const maxUnbuiltFiles = 500

// unbuiltCandidates lists the objects in files that the run did not load, in and below the folders that it did.
func unbuiltCandidates(patch *Patch) []candidate {
	run := patch.run
	loaded, folders := map[string]bool{}, map[string]bool{run.dir(): true}
	for _, step := range run.steps {
		loaded[step.File] = true
		for _, inclusion := range step.Within {
			if remote, _ := filetree.SplitRemote(inclusion.Dir); remote == "" { // nobody here can list a file in a remote base
				folders[inclusion.Dir] = true
			}
		}
	}
	var found []candidate
	searched := 0
	for _, folder := range sortedKeys(folders) {
		for file := range run.tree.Below(folder) {
			if loaded[file.Path] || !mayHoldObjects(file.Path) || searched == maxUnbuiltFiles {
				continue
			}
			loaded[file.Path], searched = true, searched+1
			for _, document := range run.source(file.Path).documents {
				if fields, _ := decode(document).(map[string]any); fields["kind"] != nil && fields["metadata"] != nil {
					found = append(found, candidate{patch: patch, presence: unbuilt, file: file.Path, timeline: []identity{identityOf(fields, 0)}})
				}
			}
		}
	}
	return found
}

func mayHoldObjects(file string) bool {
	extension := strings.ToLower(path.Ext(file))
	return (extension == ".yaml" || extension == ".yml" || extension == ".json") && !strings.HasPrefix(strings.ToLower(path.Base(file)), "kustomization.")
}

// dir returns the folder of the run's root kustomization.
func (r *Run) dir() string { return path.Clean(strings.TrimLeft(r.Spec.Kustomization.Path, "/")) }

// kustomizationIn returns the kustomization file of dir, or "" if it has none.
func (r *Run) kustomizationIn(dir string) string {
	for _, name := range []string{"kustomization.yaml", "kustomization.yml", "Kustomization"} {
		if file := path.Join(dir, name); r.tree.HasFile(file) {
			return file
		}
	}
	return ""
}
