package policy_test

import (
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice-gitops/sluice/internal/controller/policy"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

func TestWhichHooksARunWouldRun(t *testing.T) {
	upgrade := helmspec.Forecast{Due: true, Upgrade: true}
	for name, test := range map[string]struct {
		events   string
		spec     helmv2.HelmReleaseSpec
		forecast helmspec.Forecast
		runs     bool
	}{
		"no hook":                     {forecast: upgrade},
		"an upgrade hook":             {events: "pre-install, post-upgrade", forecast: upgrade, runs: true},
		"a release that is in sync":   {events: "pre-upgrade", forecast: helmspec.Forecast{Upgrade: true}},
		"an install hook, at upgrade": {events: "pre-install", forecast: upgrade},
		"an install hook":             {events: "pre-install", forecast: helmspec.Forecast{Due: true}, runs: true},
		"hooks are disabled":          {events: "pre-upgrade", forecast: upgrade, spec: helmv2.HelmReleaseSpec{Upgrade: &helmv2.Upgrade{DisableHooks: true}}},
		"a test that is not enabled":  {events: "test", forecast: upgrade},
		"a test":                      {events: "test", forecast: upgrade, spec: helmv2.HelmReleaseSpec{Test: &helmv2.Test{Enable: true}}, runs: true},
		"a reinstall":                 {events: "pre-delete", forecast: helmspec.Forecast{Due: true, Uninstalled: []string{"ns_a__ConfigMap"}}, runs: true},
	} {
		object := &unstructured.Unstructured{}
		object.SetAnnotations(map[string]string{helmspec.HookAnnotation: test.events})
		require.Equal(t, test.runs, len(policy.HooksRun(kubeobj.Objects{object}, test.spec, test.forecast)) > 0, name)
	}
}
