package reconciler

import (
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/internal/controller"
)

func TestOwnFieldsWereDropped(t *testing.T) {
	const (
		marked = "metadata: {generation: 2, annotations: {" + OwnFieldsAnnotation + ": 'true'}}"
		intact = "lastAttemptedRevision: r, lastFinishedRun: run"
		pruned = "lastAttemptedRevision: r"
	)
	for name, test := range map[string]struct {
		object  string
		dropped bool
	}{
		"it never had any":        {"metadata: {generation: 2}, status: {observedGeneration: 2, " + pruned + "}", false},
		"it still has them":       {marked + ", spec: {dependsOn: [{name: a, kind: HelmRelease}]}, status: {observedGeneration: 2, " + pruned + "}", false},
		"gone without an edit":    {marked + ", spec: {dependsOn: [{name: a}]}, status: {observedGeneration: 2, " + intact + "}", true},
		"removed by an edit":      {marked + ", status: {observedGeneration: 1, " + intact + "}", false},
		"removed before any run":  {marked + ", status: {observedGeneration: 1}", false},
		"edited under Flux's CRD": {marked + ", status: {observedGeneration: 1, " + pruned + "}", true},
	} {
		for _, kind := range []string{"Kustomization", "HelmRelease"} {
			object := controller.NewApplier(kind)
			require.NoError(t, yaml.Unmarshal([]byte("{"+test.object+"}"), object))
			require.Equal(t, test.dropped, ownFieldsOf(object).wereDropped(), "%s: %s", kind, name)
		}
	}
}
