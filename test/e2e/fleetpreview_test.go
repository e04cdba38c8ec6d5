package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/test/kit/treegen"
)

func TestRenderShowsWhatAFleetApplies(t *testing.T) {
	tree := files{
		"app/a.yaml": configMap("'${cluster}'", "${domain}-${tier}"),
		"hub/fleet.yaml": `apiVersion: sluice.gitops/v1
kind: Fleet
metadata: {name: shop, namespace: NS}
spec:
  clusterSelector: {}
  template:
    spec:
      interval: 1h
      prune: true
      path: ./app
      sourceRef: {kind: GitRepository, name: repo}
      commonMetadata: {labels: {shop: "yes"}}
      postBuild: {substitute: {domain: com}, substituteFrom: [{kind: ConfigMap, name: vars}]}
  overrides:
    - {clusters: [paris], variables: {cluster: paris}}
    - {clusters: [tokyo], variables: {cluster: tokyo}}
    - {selector: {matchLabels: {region: eu}}, variables: {domain: eu}}
    - selector: {matchLabels: {region: asia}}
      patches:
        - target: {kind: ConfigMap}
          patch: "- {op: add, path: /data/currency, value: JPY}"
`,
		"hub/vars.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: vars, namespace: NS}, data: {tier: gold}}",
	}
	team := newTeam(t, shared, tree)
	team.addCluster("paris", "region=eu")
	kubeconfig, err := os.ReadFile(team.Kubeconfig)
	must(t, err)
	var escaped string // so that no NS in its certificates is taken for the namespace
	for _, b := range kubeconfig {
		escaped += fmt.Sprintf(`\x%02x`, b)
	}
	tree["hub/tokyo.yaml"] = fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: access, namespace: NS, labels: {%s: tokyo, region: asia}}, stringData: {value: "%s"}}`, fleet.ClusterLabel, escaped)
	team.push(tree)
	team.create(kustomization("hub"))
	team.awaitFleet(fleet.Complete, "paris=Healthy", "tokyo=Healthy")
	team.wantConfigMaps("paris=eu-gold", "tokyo=com-gold", "vars=")

	root, checkout := t.TempDir(), treegen.Tree{}
	for path, text := range tree {
		checkout[path] = team.expand(text)
	}
	must(t, checkout.Write(root))
	var rendered struct {
		Runs []struct {
			Name    string
			Objects kubeobj.Objects
		}
	}
	output := team.run(t, "render", "hub", "--root", root, "-o", "json", "--fleet-cluster", "paris,region=eu", "--fleet-cluster", "tokyo")
	must(t, json.Unmarshal([]byte(output), &rendered))
	require.Len(t, rendered.Runs, 3)
	runs := visitStore(t, team.dataDir)
	for i, name := range []string{"shop.paris", "shop.tokyo"} {
		id := team.awaitReady(name).Status.LastFinishedRun
		run, err := runs.Log.Run(t.Context(), id)
		must(t, err)
		applied, err := stages.ObjectsSlot.Get(t.Context(), runs.Payloads(run.Last()))
		must(t, err)
		require.Equal(t, team.expand("NS/"+name), rendered.Runs[i+1].Name)
		require.Equal(t, applied, rendered.Runs[i+1].Objects)
		team.run(t, "diff", "hub", "--root", root, "--fleet-cluster", "paris,region=eu", "--fleet-cluster", "tokyo", "--run", id, "--data-dir", team.dataDir, "--exit-code")
	}
}
