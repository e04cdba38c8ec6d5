package findings

import (
	"fmt"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
)

const objectRenderedTwice stages.Code = "object-rendered-twice"

// findDuplicates reports an object that two runs apply to the same cluster.
func (a *analysis) findDuplicates() {
	owners := map[provenance.ClusterKey]*provenance.Object{}
	for _, run := range a.runs {
		for _, o := range run.Rendered() {
			key := clusterKeyOf(o)
			first := owners[key]
			switch {
			case o.IsLeftAlone() || o.IsHook() || o.IsChartCRD() || len(provenance.VariablesIn([]string{key.Namespace, key.Name})) > 0:
			case first == nil:
				owners[key] = o
			case first.Run() != run:
				title := "two Kustomizations render the same object"
				if run.IsRelease() || first.Run().IsRelease() {
					title = "a chart renders an object that another run has too"
				}
				if run.IsResourceSet() || first.Run().IsResourceSet() {
					title = "a ResourceSet makes an object that another run has too"
				}
				a.add(run, Finding{
					Code: objectRenderedTwice, Severity: stages.Warning, Position: o.Position(""), Title: title,
					Detail: fmt.Sprintf("%s is rendered by %s (from %s) and by %s; each takes it from the other on every run, and either can prune it",
						o.Name(), first.Run().Label(), first.Run().WithOriginalPaths(first.File()), run.Label()),
					Fix: "leave it out of one of them",
				})
			}
		}
	}
}

// clusterKeyOf identifies the cluster by its kubeconfig, where that is known.
func clusterKeyOf(o *provenance.Object) provenance.ClusterKey {
	key := o.ClusterKey()
	key.Cluster = clusterOf(o.Run())
	return key
}
