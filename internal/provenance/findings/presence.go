package findings

import (
	"fmt"
	"path"
	"slices"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
)

// explainPresence says why the patch could not see the object.
func (c *candidate) explainPresence() (why, action string) {
	switch c.presence {
	case deleted:
		by, _ := c.object.DeletedBy()
		return "has already been deleted, by " + provenance.DescribeStep(c.object.Run().Step(by)), "remove this patch, or the deletion"
	case notYet, outside:
		if c.object.Run().IsRelease() {
			return c.explainUnseen()
		}
		return c.explainOrder()
	case unbuilt:
		return c.explainUnbuilt()
	case below:
		why = "is rendered by the nested Kustomization " + c.object.Run().Name + ", and a patch stops at its own run"
		if c.object.Run().IsRelease() {
			why = "is chart output of " + c.object.Run().Label() + ", and a patch stops at its own run"
		}
		if c.object.Run().IsResourceSet() {
			why = "is made in the cluster by " + c.object.Run().Label() + ", which no patch reaches"
		}
	default:
		why = "is rendered by " + c.object.Run().Label() + ", not by " + c.patch.Run().Label()
	}
	return why, "move the patch to " + placeForPatch(c.object.Run())
}

// placeForPatch names where to write a change to the objects of a run.
func placeForPatch(run *provenance.Run) string {
	owner := stages.Where(run.Spec.Origins[""].At, run.Label())
	switch {
	case run.Spec.Plain:
		return patchListOf(run, nil)
	case run.IsRelease():
		return "spec.postRenderers of " + owner
	case run.IsResourceSet():
		return "the templates of " + owner + ", as an edit"
	}
	return "spec.patches of " + owner
}

// explainOrder explains an object that another part of the same build loads.
func (c *candidate) explainOrder() (why, action string) {
	run := c.object.Run()
	patch := c.patch.Step()
	loader := run.Step(c.object.CreatedBy())
	shared := 0
	for shared < min(len(patch.Within), len(loader.Within)) && patch.Within[shared] == loader.Within[shared] {
		shared++
	}
	origin := provenance.DescribeStep(loader)
	if shared < len(loader.Within) {
		origin = describeInclusion(loader.Within[shared])
	}
	action = "move the patch to " + patchListOf(run, patch.Within[:shared])
	if shared == len(patch.Within) {
		return "enters the build only after this patch, with " + origin, action
	}
	own := patch.Within[shared]
	if c.presence == outside || !own.Component {
		return fmt.Sprintf("comes from %s, and a patch in %s sees only what that loads", origin, describeInclusion(patch.Within[len(patch.Within)-1])), action
	}
	if shared < len(loader.Within) && len(patch.Within) == shared+1 {
		action = fmt.Sprintf("list %s before %s, or %s", loader.Within[shared].Dir, own.Dir, action)
	}
	return fmt.Sprintf("enters the build with %s, which runs after %s", origin, describeInclusion(own)), action
}

func describeInclusion(inclusion stages.Inclusion) string {
	if inclusion.Component {
		return stages.Where(inclusion.At, "the component "+inclusion.Dir)
	}
	return stages.Where(inclusion.At, "the base "+inclusion.Dir)
}

// patchListOf names the list of patches that belongs to the level at the end of within.
func patchListOf(run *provenance.Run, within []stages.Inclusion) string {
	dir := rootDir(run)
	if len(within) > 0 {
		dir = within[len(within)-1].Dir
	}
	if file := kustomizationIn(run, dir); file != "" {
		return file
	}
	if run.Spec.Plain {
		return "a kustomization.yaml in " + dir
	}
	return "spec.patches of " + run.Name
}

func (c *candidate) explainUnbuilt() (why, action string) {
	run := c.patch.Run()
	for dir := path.Dir(c.file); ; dir = path.Dir(dir) {
		if file := kustomizationIn(run, dir); file != "" && builds(run, dir) {
			return fmt.Sprintf("is in %s, which the build does not load", c.file), "list that file under resources in " + file
		}
		if dir == rootDir(run) || dir == "." {
			return fmt.Sprintf("is in %s, and a generated kustomization takes only .yaml and .yml files", c.file), "rename that file to end in .yaml"
		}
	}
}

// builds reports whether the kustomization in dir is part of the run.
func builds(run *provenance.Run, dir string) bool {
	return dir == rootDir(run) || slices.ContainsFunc(run.Steps(), func(step stages.Step) bool {
		return slices.ContainsFunc(step.Within, func(inclusion stages.Inclusion) bool { return inclusion.Dir == dir })
	})
}
