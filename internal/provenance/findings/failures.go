package findings

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/internal/spelling"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
)

// A run's error is part of its record, and a replay must give the same text. So the causes of errors are findings.
const (
	entryFailed       stages.Code = "entry-failed"
	objectLoadedTwice stages.Code = "object-loaded-twice"
	fileMissing       stages.Code = "file-missing"
)

var (
	mergeError     = regexp.MustCompile(`behavior is \w+, but the build has no (\w+)/(?:\S+/)?(\S+)$`)
	duplicateError = regexp.MustCompile(`duplicate object: (\S+) from (.+) is already in the build, from (.+)$`)
	missingError   = regexp.MustCompile(`(\S+) does not exist$`)
)

// RestatesError reports whether a finding with this code says all that its run's error does, in plainer words.
func RestatesError(code stages.Code) bool { return code == fileInvalid || code == entryFailed }

// AddsToError reports whether a finding with this code gives the cause of a failed render.
func AddsToError(code stages.Code) bool {
	return slices.Contains([]stages.Code{stages.PatchFailed, objectLoadedTwice, fileMissing, valueMistyped}, code)
}

// failedStep returns the index of the step that ended a run, or -1.
func failedStep(run *provenance.Run) int {
	return slices.IndexFunc(run.Steps(), func(step stages.Step) bool { return step.Failed })
}

// findFailedEntry says why an entry of replicas, replacements or a generator has failed.
func (a *analysis) findFailedEntry(run *provenance.Run) {
	index := failedStep(run)
	if index < 0 {
		return
	}
	step := run.Step(index)
	finding := Finding{Code: entryFailed, Severity: stages.Warning, Position: step.At, Title: step.Field + " fails"}
	switch step.Kind {
	case stages.StepReplicas:
		finding.Detail, finding.Fix = explainFailedReplicas(run, index)
	case stages.StepReplacements:
		finding.Detail, finding.Fix = explainFailedReplacement(run, index)
	case stages.StepGenerator:
		finding.Detail, finding.Fix = explainFailedMerge(run, index)
	}
	if finding.Detail != "" {
		a.add(run, finding)
		a.reports[run].Error = run.WithOriginalPaths(run.RedactFinding(fmt.Sprintf("%s: %s: %s", step.At, step.Field, finding.Detail)))
	}
}

func explainFailedReplicas(run *provenance.Run, index int) (why, fix string) {
	entry, found := entryOf[types.Replica](run, run.Step(index))
	if !found || !strings.Contains(run.Error, "does not match") {
		return "", ""
	}
	if entry.Name == "" {
		return "it has no name", "name the workload, or remove the entry"
	}
	workloads := slices.DeleteFunc(objectsSeenBy(run, index), func(o *provenance.Object) bool {
		return !slices.Contains([]string{"Deployment", "StatefulSet", "ReplicaSet", "ReplicationController"}, o.Identity().ID.Kind)
	})
	if len(workloads) == 0 {
		return "the build has no Deployment or StatefulSet", "remove the entry, or use a patch or a chart's value"
	}
	return fmt.Sprintf("no workload is named exactly %s; the build has %s", entry.Name, show.List(provenance.NamesOf(workloads))), "write the whole name"
}

func explainFailedMerge(run *provenance.Run, index int) (why, fix string) {
	if entry, found := entryOf[types.GeneratorArgs](run, run.Step(index)); found && strings.HasSuffix(run.Error, "set behavior to merge or replace") {
		if meant := spelling.Nearest(entry.Behavior, []string{"merge", "replace"}); entry.Behavior != "" && meant != "" {
			return fmt.Sprintf("kustomize takes the unknown behavior %s for create, and the object is already in the build", entry.Behavior), "write " + meant
		}
	}
	match := mergeError.FindStringSubmatch(run.Error)
	if match == nil {
		return "", ""
	}
	kind := match[1]
	name := match[2]
	why = match[0] + "; "
	for _, o := range objectsSeenBy(run, index) {
		if id := o.IdentityAt(index).ID; id.Kind == kind && spelling.Near(id.Name, name) {
			return why + fmt.Sprintf("the nearest object is %s, from %s", o.IdentityAt(index), o.File()), "give the generator that name and namespace"
		}
	}
	file := run.Step(index).At.Path()
	for _, document := range run.Nodes(file) {
		components, _ := yamlpos.Child(document, "components")
		for i := 0; components != nil && i < len(components.Content); i++ {
			component := components.Content[i].Value
			if own := kustomizationIn(run, path.Join(path.Dir(file), component)); own != "" && strings.Contains(run.Text(own), "name: "+name) {
				return why + fmt.Sprintf("the component %s makes %s only later, since generators run before components", component, name), "merge in a component that comes after that one"
			}
		}
	}
	return "", ""
}

// findObjectLoadedTwice says by which two ways an object has come into one build.
func (a *analysis) findObjectLoadedTwice(run *provenance.Run) {
	match := duplicateError.FindStringSubmatch(run.Error)
	if match == nil {
		return
	}
	var ways []string
	var at stages.Position
	wanted := []string{match[2], match[3]}
	for _, step := range slices.Backward(run.Steps()) {
		if len(wanted) > 0 && step.File == wanted[0] {
			wanted = wanted[1:]
			ways = append(ways, wayTo(&step))
			at = cmp.Or(at, step.At)
		}
	}
	if len(wanted) > 0 {
		return
	}
	finding := Finding{
		Code: objectLoadedTwice, Severity: stages.Warning, Position: at, Title: "an object comes twice",
		Detail: fmt.Sprintf("%s comes through %s, and through %s", match[1], ways[1], ways[0]), Fix: "remove one of the two",
	}
	if root := rootDir(run); kustomizationIn(run, root) == "" && match[2] == match[3] {
		finding.Detail += fmt.Sprintf(". %s has no kustomization.yaml, so all below it is taken", root)
		finding.Fix = "point spec.path at one folder, or list what you want in " + path.Join(root, "kustomization.yaml")
		finding.Position = cmp.Or(run.Spec.Origins["/spec/path"].At, at)
	}
	a.add(run, finding)
}

func wayTo(step *stages.Step) string {
	var way []string
	for _, inclusion := range step.Within {
		way = append(way, inclusion.Dir)
	}
	return strings.Join(append(way, step.File), " → ")
}

// findMissingFile says why a file or a folder that a run needs is not in its source.
func (a *analysis) findMissingFile(run *provenance.Run) {
	if run.Error == "" || run.IsRelease() || run.IsResourceSet() {
		return
	}
	finding := Finding{Code: fileMissing, Severity: stages.Warning, Position: positionInError(run), Title: "a file is not in the source"}
	for _, omission := range run.Tree().Omitted {
		if omission.Why == filetree.OmitIgnored && strings.HasSuffix(run.Error, omission.Explain()) {
			finding.Detail = omission.Path + " is in the repository, and .sourceignore, spec.ignore or Flux's default rules leave it out"
			finding.Fix = fmt.Sprintf("add the line !%s to .sourceignore, or to the source's spec.ignore", path.Base(omission.Path))
			a.add(run, finding)
		}
	}
	if match := missingError.FindStringSubmatch(run.Error); match != nil {
		if meant := nearestPath(run.Tree(), match[1]); meant != "" {
			finding.Detail = fmt.Sprintf("there is no %s; the source has %s", match[1], meant)
			finding.Fix = "correct the path, or rename " + meant
			a.add(run, finding)
		}
	}
}

// nearestPath mends a typo in each part of a path. It returns "" if that leads to nothing.
func nearestPath(tree *filetree.Tree, missing string) string {
	found := "."
	for part := range strings.SplitSeq(missing, "/") {
		names := map[string]bool{}
		var known []string
		for file := range tree.Below(found) {
			if name, _, _ := strings.Cut(strings.TrimPrefix(file.Path, found+"/"), "/"); !names[name] {
				names[name] = true
				known = append(known, name)
			}
		}
		if !names[part] {
			part = spelling.Nearest(part, known)
		}
		if part == "" {
			return ""
		}
		found = path.Join(found, part)
	}
	return found
}
