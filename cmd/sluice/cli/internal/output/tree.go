package output

import (
	"cmp"
	"slices"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/findings"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// Tree prints the runs of a report, each below its parent.
func (c *Console) Tree(report *findings.Report, withObjects bool, format Format) error {
	roots := runsBelow(report, nil)
	if format == JSON {
		return c.Stdout.JSON(treeDocument{Runs: roots})
	}
	for _, root := range roots {
		c.Stdout.branch(root.branch(withObjects), "", "")
	}
	return nil
}

type treeDocument struct {
	Runs []treeRun `json:"runs"`
}

// treeRun is a run with its objects by name, and the runs below it.
type treeRun struct {
	Name string `json:"name"`
	// Kind is set for a HelmRelease and a ResourceSet, and Chart for a HelmRelease.
	Kind     string              `json:"kind,omitempty"`
	Chart    string              `json:"chart,omitempty"`
	Path     string              `json:"path"`
	Source   string              `json:"source,omitempty"`
	Error    string              `json:"error"`
	Skipped  bool                `json:"skipped,omitempty"`
	Objects  []string            `json:"objects"`
	Patches  []*provenance.Patch `json:"patches"`
	Entries  []*provenance.Entry `json:"entries,omitempty"`
	Plugins  []provenance.Plugin `json:"plugins,omitempty"`
	Children []treeRun           `json:"children"`
}

func runsBelow(report *findings.Report, parent *provenance.Run) []treeRun {
	runs := []treeRun{}
	for _, run := range report.Runs {
		if run.Run.Parent != parent {
			continue
		}
		nested := treeRun{
			Name: run.Name, Kind: run.Run.Kind, Chart: run.Chart, Path: cmp.Or(run.Run.Spec.Kustomization.Path, "."), Source: run.Source, Error: run.Error, Skipped: run.Skipped,
			Objects: []string{}, Patches: run.Patches, Entries: run.Entries, Plugins: run.Plugins, Children: runsBelow(report, run.Run),
		}
		for _, object := range run.Run.Rendered() {
			nested.Objects = append(nested.Objects, object.Name())
		}
		runs = append(runs, nested)
	}
	return runs
}

// branch is a line of the tree and those below it.
type branch struct {
	label    []span
	branches []branch
}

func (r treeRun) branch(withObjects bool) branch {
	b := branch{label: []span{bold(r.Name), faint("  " + r.Path)}}
	if r.Kind != "" {
		b.label = []span{bold(r.Kind + "/" + r.Name), faint("  " + r.Chart)}
	}
	if r.Source != "." && r.Source != "" {
		b.label = append(b.label, faint(" in "+r.Source))
	}
	switch {
	case r.Error != "":
		b.label = append(b.label, red("  failed"))
	case r.Skipped:
		b.label = append(b.label, yellow("  skipped"))
	}
	for _, object := range r.Objects {
		shownAsRun := slices.ContainsFunc(r.Children, func(child treeRun) bool { return object == cmp.Or(child.Kind, "Kustomization")+"/"+child.Name })
		if withObjects && !shownAsRun {
			b.branches = append(b.branches, branch{label: []span{plain("%s", object)}})
		}
	}
	for _, patch := range r.Patches {
		b.branches = append(b.branches, patchBranch(patch))
	}
	for _, entry := range r.Entries {
		label := []span{plain("%s %s ", entry.Name, entry.At), verdict(entry.Verdict), faint(" in " + string(entry.Stage))}
		b.branches = append(b.branches, branch{label: label, branches: changeBranches(entry.Objects, entry.Changes)})
	}
	for _, stage := range r.Plugins {
		label := []span{plain("plug-in %s ", stage.Name), verdict(stage.Verdict)}
		b.branches = append(b.branches, branch{label: label, branches: changeBranches(stage.Objects, stage.Changes)})
	}
	for _, child := range r.Children {
		b.branches = append(b.branches, child.branch(withObjects))
	}
	return b
}

func patchBranch(patch *provenance.Patch) branch {
	label := []span{plain("patch %s ", patch.At), verdict(patch.Verdict), faint(" in " + string(patch.Stage))}
	return branch{label: label, branches: changeBranches(patch.Matched, patch.Changes)}
}

// changeBranches lists the changed fields of each of objects.
func changeBranches(objects []string, changes []provenance.Change) (branches []branch) {
	fields := map[string][]string{}
	for _, change := range changes {
		whole := "(deleted)"
		if change.Op == jsondoc.Add {
			whole = "(created)"
		}
		if change.Op != jsondoc.Move {
			fields[change.Object] = append(fields[change.Object], cmp.Or(jsondoc.FieldName(change.Field), whole))
		}
	}
	for _, object := range objects {
		if len(fields[object]) > 0 {
			branches = append(branches, branch{label: []span{plain("%s  ", object), cyan(listSome(fields[object]))}})
		}
	}
	return branches
}

func verdict(v provenance.Verdict) span {
	switch v {
	case provenance.Applied:
		return green(string(v))
	case provenance.Failed:
		return red(string(v))
	case provenance.Unmatched, provenance.Overridden:
		return yellow(string(v))
	default:
		return faint(string(v))
	}
}

// branch prints b. first is the prefix of its own line, and rest is the prefix of the lines below.
func (p *Printer) branch(b branch, first, rest string) {
	p.line(append([]span{faint(first)}, b.label...)...)
	for i, child := range b.branches {
		if i < len(b.branches)-1 {
			p.branch(child, rest+"├─ ", rest+"│  ")
		} else {
			p.branch(child, rest+"└─ ", rest+"   ")
		}
	}
}
