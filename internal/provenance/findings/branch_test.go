package findings_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/internal/provenance/findings"
	"github.com/sluice-gitops/sluice/test/kit/rendertest"
	"github.com/sluice-gitops/sluice/test/kit/treegen"
)

func TestOneRunShowsThatItWaitsForAChildWhichDependsOnIt(t *testing.T) {
	for spec, want := range map[string]int{"wait: true": 1, "wait: false": 0} {
		root := t.TempDir()
		tree := treegen.Tree{"cluster/app.yaml": kustomization("app", spec), "app/web.yaml": kustomization("web", "dependsOn: [{name: app}]")}
		require.NoError(t, tree.Write(root))
		runs, err := rendertest.Start(t).Render(t.Context(), preview.Options{Root: root, Path: "cluster"})
		require.NoError(t, err)
		runs[1].Parent = nil
		report, err := findings.Explain(runs[1:2], findings.Options{Partial: true, InServer: true})
		require.NoError(t, err)
		require.Len(t, report.Runs[0].Findings, want)
		for _, finding := range report.Runs[0].Findings {
			require.Contains(t, finding.Message, "Kustomization/flux-system/app has wait: true, and so waits for Kustomization/flux-system/web")
		}
	}
}
