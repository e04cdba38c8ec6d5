package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
)

const ofProduction = "selector: {matchLabels: {env: production}}"

// suspend stands for an owner that is slower than the others, for as long as a test needs.
func (e *team) suspend(name string, isSuspended bool) {
	e.t.Helper()
	object := e.kustomization(name)
	e.patch(object, fmt.Sprintf("spec: {suspend: %t}", isSuspended))
	if isSuspended {
		e.await(object, func() bool { return object.Status.ObservedGeneration == object.Generation })
	}
}

func TestAPolicyHoldsTheChangesOfItsOwnCommit(t *testing.T) {
	team := withRoot(t, files{
		"root/app.yaml": inProduction(kustomization("app")), "app/a.yaml": configMap("a", "1"),
		"root/free.yaml": kustomization("free"), "free/b.yaml": configMap("b", "1"),
		"root/late.yaml": kustomization("late"), "late/c.yaml": configMap("c", "1"),
	})
	for _, name := range []string{"app", "free", "late"} {
		team.awaitReady(name)
	}

	t.Log("the first policy comes by a parent that fails, and stalls only what it selects")
	team.push(files{
		"root/review.yaml": changePolicy("review", ofProduction, "rollbackOnFailure: true", frozen), "root/broken.yaml": brokenYAML,
		"app/a.yaml": configMap("a", "2"), "free/b.yaml": configMap("b", "2"),
	})
	require.True(t, team.awaitHeldCommit("app", "/root has yet to apply").IsHeldFor(api.AwaitsPolicy))
	team.awaitReady("free")
	team.wantExit(t, 1, "until the cluster has the policy", "approve", team.expand("NS/app"), "--change")
	team.wantExit(t, 1, "apply the policy with kubectl", "approve", team.expand("NS/app"), "--change", "--override", "--reason", "now")
	team.push(nil, "root/broken.yaml")
	team.awaitHeldCommit("app", "it denies changes")
	team.wantConfigMaps("a=1", "b=2", "c=1", "filler=1")
	team.push(files{"root/review.yaml": changePolicy("review", ofProduction, "rollbackOnFailure: true")})
	team.awaitReady("app")
	team.awaitReady("root")

	t.Log("a policy is tightened by a parent that is suspended")
	team.suspend("root", true)
	team.push(files{"root/review.yaml": changePolicy("review", ofProduction, "needsApproval: true"), "app/a.yaml": configMap("a", "3"), "free/b.yaml": configMap("b", "3")})
	team.awaitHeldCommit("app", "it needs approval (by a commit that")
	team.awaitReady("free")
	team.approveChange("NS/app")
	team.awaitReady("app")
	team.suspend("root", false)
	team.awaitReady("root")

	t.Log("an object gets its label by a patch, which only the parent's render shows")
	team.push(files{
		"root/kustomization.yaml": "resources: [app.yaml, free.yaml, late.yaml, review.yaml, filler.yaml]\n" +
			`patches: [{target: {name: late}, patch: '[{"op": "add", "path": "/metadata/labels", "value": {"env": "production"}}]'}]`,
		"late/c.yaml": configMap("c", "2"),
	})
	team.awaitHeldCommit("late", "it needs approval")

	t.Log("a policy comes by a Kustomization that is new too")
	team.push(files{
		"root/policies.yaml": kustomization("policies"), "free/b.yaml": configMap("b", "4"),
		"policies/freeze.yaml": changePolicy("freeze", "selector: {matchLabels: {env: free}}", frozen),
		"root/free.yaml":       strings.Replace(kustomization("free"), "NS}", "NS, labels: {env: free}}", 1),
	}, "root/kustomization.yaml")
	team.awaitHeldCommit("free", "freeze: it denies changes")
	require.Equal(t, "3", team.valueOf("b"))
}

func TestAPolicyBesideTheParentHoldsAReleaseAndAFleet(t *testing.T) {
	content := perCluster("1")
	content["root/shop.yaml"] = inProduction(helmRelease("shop"))
	content["policies/other.yaml"] = configMap("other", "1")
	team := withRoot(t, content)
	team.create(kustomization("policies"))
	team.addCluster("one")
	team.create(fleetOf([]string{"one"}))
	f := team.awaitFleet(fleet.Complete, "one=Healthy")
	team.patch(f, "metadata: {labels: {env: production}}")
	release := team.awaitRelease("shop", 1)
	team.awaitReady("policies")

	team.suspend("policies", true)
	content = perCluster("2")
	content["root/shop.yaml"] = inProduction(helmRelease("shop", "values: {word: new}"))
	content["policies/review.yaml"] = changePolicy("review", ofProduction, "needsApproval: true")
	team.push(content)
	team.awaitChange(release, "/policies has yet to apply")
	team.awaitFleetChange("/policies has yet to apply")
	team.suspend("policies", false)
	team.awaitChange(release, "it needs approval")
	team.awaitFleetChange("it needs approval")
	team.wantConfigMaps("filler=1", "one=1", "other=1", "shop=1.0.0 default")
	team.approveChange("HelmRelease/NS/shop")
	team.approveChange("Fleet/NS/shop")
	team.awaitRelease("shop", 2)
	team.awaitFleet(fleet.Complete, "one=Healthy")
	require.Equal(t, "2", team.valueOf("one"))
}

func TestAPolicyInAChartIsGuarded(t *testing.T) {
	team := newTeam(t, shared, files{
		"root/app.yaml": inProduction(kustomization("app")), "app/a.yaml": configMap("a", "1"),
		"root/shop.yaml": helmRelease("shop"), "root/filler.yaml": configMap("filler", "1"),
	})
	template := strings.Replace(changePolicy("review", ofProduction, "needsApproval: {{ .Values.strict | default false }} "), ", namespace: NS", "", 1)
	team.serveCharts(shop("1.0.0", chartrepo.Files{"templates/policy.yaml": "{{ if not .Values.drop }}\n" + template + "\n{{ end }}"}))
	team.create(kustomization("root"))
	team.awaitReady("app")
	release := team.awaitRelease("shop", 1)

	t.Log("values that tighten it hold the change beside them")
	team.push(files{"root/shop.yaml": helmRelease("shop", "values: {strict: true}"), "app/a.yaml": configMap("a", "2")})
	team.awaitRelease("shop", 2)
	team.awaitHeldCommit("app", "it needs approval")

	t.Log("neither an upgrade, a reinstall nor the removal of the HelmRelease deletes it")
	for _, spec := range []string{"values: {strict: true, drop: true}", "values: {strict: true}\n  releaseName: renamed"} {
		team.push(files{"root/shop.yaml": helmRelease("shop", spec)})
		team.awaitReady("root")
		team.await(release, func() bool {
			held := condition(release.Status.Conditions, api.DeletionsHeldCondition)
			return held.ObservedGeneration == release.Generation && strings.Contains(held.Message, "ChangePolicy/"+team.namespace+"/review")
		})
	}
	team.push(nil, "root/shop.yaml")
	team.awaitHeld("root", "HelmRelease/NS/shop", "ChangePolicy/NS/review", "ConfigMap/NS/shop")
	team.awaitHeldCommit("app", "it needs approval")
	require.Equal(t, "1", team.valueOf("a"))
}

func TestAPolicyHoldsTheWorkloadsOfItsOwnRender(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1")})
	team.create(kustomization("app"))
	team.awaitReady("app")
	team.push(files{"app/a.yaml": configMap("a", "2"), "app/freeze.yaml": changePolicy("freeze", "selector: {}", frozen)})
	team.awaitHeldCommit("app", "commit the policy alone first")
	team.push(files{"app/a.yaml": configMap("a", "1")})
	team.awaitReady("app")
	team.push(files{"app/a.yaml": configMap("a", "2")})
	team.awaitHeldCommit("app", "it denies changes")
	team.wantConfigMaps("a=1")
}

func TestAChangeAwaitsThePolicyOfASourceThatLags(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1"), "policies/other.yaml": configMap("other", "1")})
	team.create(fmt.Sprintf("{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: twin, namespace: NS}, "+
		"spec: {interval: 1h, url: %q, ref: {branch: main}, secretRef: {name: git}}}", team.repository.URL))
	team.create(strings.Replace(kustomization("policies"), "name: repo", "name: twin", 1))
	team.create(inProduction(kustomization("app")))
	team.awaitReady("policies")
	team.awaitReady("app")

	team.push(files{"app/a.yaml": configMap("a", "2"), "policies/review.yaml": changePolicy("review", ofProduction, "needsApproval: true")})
	team.awaitHeldCommit("app", "it needs approval")
	team.wantConfigMaps("a=1", "other=1")
}

func TestATenantHoldsUpNoOtherWithAPolicy(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1"), "tenant/freeze.yaml": changePolicy("freeze", "selector: {}", frozen)})
	elsewhere := team.namespace + "-other"
	team.create("{apiVersion: v1, kind: Namespace, metadata: {name: " + elsewhere + "}}")
	inOther := strings.NewReplacer("namespace: NS}", "namespace: "+elsewhere+"}", "kind: GitRepository,", "kind: GitRepository, namespace: NS,")
	team.create(inOther.Replace(kustomization("tenant", "serviceAccountName: default")))
	tenant := team.kustomization("tenant")
	tenant.Namespace = elsewhere
	team.await(tenant, func() bool {
		return strings.Contains(condition(tenant.Status.Conditions, meta.ReadyCondition).Message, "forbidden")
	})
	team.create(kustomization("app"))
	team.awaitReady("app")
	team.wantConfigMaps("a=1")
}

func TestAChangeAwaitsThePolicyInTheChartOfANewRelease(t *testing.T) {
	team := withRoot(t, files{"root/app.yaml": inProduction(kustomization("app")), "app/a.yaml": configMap("a", "1")})
	team.awaitReady("app")
	team.push(files{
		"app/a.yaml":                  configMap("a", "2"),
		"root/rules.yaml":             strings.NewReplacer("chart: shop, version: 1.x", "chart: ./rules", "HelmRepository, name: charts", "GitRepository, name: repo").Replace(helmRelease("rules")),
		"rules/Chart.yaml":            "{apiVersion: v2, name: rules, version: 1.0.0}",
		"rules/templates/review.yaml": changePolicy("review", ofProduction, "needsApproval: true"),
	})
	team.awaitHeldCommit("app", "it needs approval")
	require.Equal(t, "1", team.valueOf("a"))
}

func TestAHoldSaysWhyThePolicyCannotArrive(t *testing.T) {
	team := withRoot(t, files{
		"root/app.yaml": inProduction(kustomization("app")), "app/a.yaml": configMap("a", "1"),
		"root/policies.yaml": kustomization("policies", "dependsOn: [{name: app}]"), "policies/b.yaml": configMap("b", "1"),
	})
	team.awaitReady("policies")
	team.push(files{"policies/review.yaml": changePolicy("review", ofProduction, "needApproval: true"), "app/a.yaml": configMap("a", "2")})
	team.awaitHeldCommit("app", `unknown field "spec.needApproval"`)
	team.push(files{"policies/review.yaml": changePolicy("review", ofProduction, "needsApproval: true")})
	team.awaitHeldCommit("app", "depends on this object: revert this change")
	team.push(files{"app/a.yaml": configMap("a", "1")})
	team.awaitReady("policies")
	team.awaitPolicy("review")
	require.Equal(t, "1", team.valueOf("a"))
}

func TestAPolicyHoldsItsCommitThoughItsCarrierHasAMistake(t *testing.T) {
	rules := strings.NewReplacer("chart: shop, version: 1.x", "chart: ./rules", "HelmRepository, name: charts", "GitRepository, name: repo").Replace(helmRelease("rules"))
	const chart = "{apiVersion: v2, name: rules, version: 1.0.0}"
	review := changePolicy("review", ofProduction, "needsApproval: true")
	for name, test := range map[string]struct {
		commit, fix files
		says        string
	}{
		"a typo in spec.path": {
			commit: files{"root/rules.yaml": strings.Replace(kustomization("rules"), "./rules", "./rulez", 1), "rules/review.yaml": review},
			fix:    files{"root/rules.yaml": kustomization("rules")},
			says:   "/rules has yet to apply",
		},
		"a typo in the chart's path": {
			commit: files{"root/rules.yaml": strings.Replace(rules, "./rules", "./rulez", 1), "rules/Chart.yaml": chart, "rules/templates/review.yaml": review},
			fix:    files{"root/rules.yaml": rules},
			says:   "/rules has yet to apply",
		},
		"a chart that fails to render": {
			commit: files{"root/rules.yaml": rules, "rules/Chart.yaml": chart, "rules/templates/review.yaml": `{{ required "no team" .Values.team | substr 0 0 }}` + "\n" + review},
			fix:    files{"root/rules.yaml": rules + "  values: {team: a}"},
			says:   "it is in a template that has not been rendered",
		},
	} {
		t.Run(name, func(t *testing.T) {
			team := withRoot(t, files{"root/app.yaml": inProduction(kustomization("app")), "app/a.yaml": configMap("a", "1")})
			team.awaitReady("app")
			test.commit["app/a.yaml"] = configMap("a", "2")
			team.push(test.commit)
			team.awaitHeldCommit("app", test.says)
			team.push(test.fix)
			team.awaitHeldCommit("app", "it needs approval")
			require.Equal(t, "1", team.valueOf("a"))
		})
	}
}
