package preview

import (
	"strings"

	"github.com/sluice-gitops/sluice/stages"
)

// giveVariables is the remedy for a run that is skipped for a variable.
const giveVariables = "give the variables with --var NAME=VALUE"

// inputs is all that decides a run's output.
type inputs struct {
	source    source
	spec      stages.Spec
	variables stages.Variables
	// chart is nil for a HelmRelease whose source is the chart itself.
	chart  *chart
	values []stages.ValuesText
}

// resolve works out the inputs of n from what the tree has rendered so far.
func (w *walk) resolve(n *node, known catalog) {
	spec := &n.inputs.spec
	spec.Preview = true
	spec.Offline = w.Offline
	spec.LenientVariables = w.LenientVariables
	if spec.Release != nil {
		spec.Release.Gates = w.HelmGates
	}
	spec.Kustomization.StrictPatches = spec.Kustomization.StrictPatches || w.Strict
	spec.Plugins = w.Plugins.For(n.key.Namespace, spec.Kustomization.OwnerName(n.key.Name))
	n.notes = nil
	n.lacks = nil
	n.skipped = false
	switch {
	case n.declared == nil:
		spec.Plain = true
		spec.Kustomization.Path = w.Path
		n.inputs.source = w.checkout(nil)
	case n.problem != "":
	case n.isRelease():
		w.resolveRelease(n, known)
	case n.isResourceSet():
		w.resolveResourceSet(n, known)
	default:
		w.resolveKustomization(n, known)
	}
}

func (w *walk) resolveKustomization(n *node, known catalog) {
	spec := &n.inputs.spec
	reference := spec.Kustomization.SourceRef
	if hasVariable(spec.Kustomization.Path + reference.Name + reference.Namespace + strings.Join(spec.Kustomization.Components, "")) {
		n.skip("/spec/path", giveVariables, "the path, source or components of %s hold a variable with no value here", n.name())
		return
	}
	n.inputs.source = w.findSource(n, known, n.sourceKey())
	spec.Origins = n.origins(n.inputs.source.name)
	w.findVariables(n, known)
}

// resolveRelease works out the chart and values of n from what the tree has rendered so far.
func (w *walk) resolveRelease(n *node, known catalog) {
	release := n.inputs.spec.Release
	release.KubeVersion = w.KubeVersion
	release.APIVersions = w.APIVersions
	if n.undecodable || holdsVariable([]any{release.Spec.Chart, release.Spec.ChartRef}) {
		n.skip(n.sourcePointer(), giveVariables, "the chart or a setting of %s holds a variable with no value here", n.label())
		return
	}
	w.findChart(n, known)
	n.inputs.spec.Origins = n.origins(n.inputs.source.name)
	w.findValues(n, known)
}
