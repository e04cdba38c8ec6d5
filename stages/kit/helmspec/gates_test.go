package helmspec_test

import (
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
)

func TestGatesFillOnlyWhatASpecLeavesOpen(t *testing.T) {
	const explicit = "{postRenderStrategy: separate, waitStrategy: {name: poller}, install: {serverSideApply: true, strategy: {name: RemediateOnFailure}}, upgrade: {strategy: {name: RemediateOnFailure}}}"
	for name, test := range map[string]struct {
		gates      helmspec.Gates
		spec, want string
	}{
		"no gate":          {helmspec.Gates{NoDigestTracking: true}, "{}", "{}"},
		"Helm 3":           {helmspec.Gates{Helm3Defaults: true}, "{install: {replace: true}}", "{postRenderStrategy: nohooks, waitStrategy: {name: legacy}, install: {replace: true, serverSideApply: false}}"},
		"retry":            {helmspec.Gates{RetryOnFailure: true}, "{upgrade: {force: true}}", "{install: {strategy: {name: RetryOnFailure}}, upgrade: {force: true, strategy: {name: RetryOnFailure}}}"},
		"an explicit spec": {helmspec.Gates{Helm3Defaults: true, RetryOnFailure: true}, explicit, explicit},
	} {
		var spec, want helmv2.HelmReleaseSpec
		require.NoError(t, yaml.UnmarshalStrict([]byte(test.spec), &spec))
		require.NoError(t, yaml.UnmarshalStrict([]byte(test.want), &want))
		written := *spec.DeepCopy()
		require.Equal(t, want, test.gates.Defaulted(spec), name)
		require.Equal(t, written, spec, "%s: the spec itself stays as it is", name)
	}
}
