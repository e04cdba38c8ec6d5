package findings

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages"
)

const copyUnmatched stages.Code = "copy-unmatched"

// findUnmatchedCopies reports an ArtifactGenerator's copy from a path that its source lacks. That fails all its artifacts.
func (a *analysis) findUnmatchedCopies(all *inventory) {
	for _, generator := range all.byKind["ArtifactGenerator"] {
		sources := map[string]*provenance.Run{}
		for _, source := range entriesAt(generator, "/spec/sources") {
			sources["@"+textAt(generator, source+"/alias")] = a.runWithSource(textAt(generator, source+"/kind"), textAt(generator, source+"/name"))
		}
		for _, artifact := range entriesAt(generator, "/spec/artifacts") {
			for _, rule := range entriesAt(generator, artifact+"/copy") {
				a.checkCopy(generator, rule, sources)
			}
		}
	}
}

// checkCopy takes the JSON pointer to a copy, and a run with the files of each alias, where there is one.
func (a *analysis) checkCopy(generator *provenance.Object, rule string, sources map[string]*provenance.Run) {
	alias, pattern, _ := strings.Cut(textAt(generator, rule+"/from"), "/")
	base, _ := doublestar.SplitPattern(pattern)
	if !strings.ContainsAny(pattern, "*?[{") {
		base = path.Clean(pattern)
	}
	finding := Finding{Code: copyUnmatched, Severity: stages.Warning, Position: generator.Position(rule), Title: "a generator copies nothing"}
	switch source, isDeclared := sources[alias]; {
	case strings.Contains(alias+base, "$") || len(sources) == 0:
		return
	case !isDeclared:
		finding.Detail = fmt.Sprintf("%s copies from %s, and its sources are %s", generator.Name(), alias, show.List(slices.Sorted(maps.Keys(sources))))
		finding.Fix = "correct the alias, or add it to spec.sources"
	case source == nil || isTrueAt(generator, rule+"/optional") || source.Tree().HasFolder(base) || source.Tree().HasFile(base):
		return
	default:
		finding.Detail = fmt.Sprintf("%s copies from %s, and %s", generator.Name(), alias, source.Tree().Missing(base))
		finding.Fix = "correct the path, or remove the copy"
	}
	a.add(generator.Run(), finding)
}

// runWithSource returns a run that has the files of a source, or nil.
func (a *analysis) runWithSource(kind, name string) *provenance.Run {
	for _, run := range a.runs {
		source := run.Spec.Kustomization.SourceRef
		isCheckout := run.Spec.Plain && name == bootstrapName
		if run.Complete() && (isCheckout || (source.Kind == kind && source.Name == name)) {
			return run
		}
	}
	return nil
}
