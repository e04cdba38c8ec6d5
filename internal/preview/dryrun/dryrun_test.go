package dryrun

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// The tests in this file need no server. Those in apiserver_test.go do.

func parse(t *testing.T, text string) (fields map[string]any) {
	t.Helper()
	require.NoError(t, yaml.Unmarshal([]byte(text), &fields))
	return fields
}

func TestRunsThatAreNotForThisClusterAreSkipped(t *testing.T) {
	runs := []*provenance.Run{
		{Name: "team/failed", Error: "it does not build"},
		{Name: "team/remote", Kind: "HelmRelease", Cluster: "team/edge", Objects: kubeobj.Objects{}},
	}
	comparison, err := Compare(t.Context(), nil, runs, nil, func(int, int) {})
	require.NoError(t, err)
	require.Empty(t, comparison.Differences)
	require.Equal(t, []string{"team/failed", "HelmRelease/team/remote"}, comparison.Skipped)
}

func TestOverlayMergesMapsAndReplacesLists(t *testing.T) {
	const before = "{spec: {kept: 1, changed: 1, list: [a, b]}}"
	live := parse(t, before)
	merged := overlay(live, parse(t, "{spec: {changed: 2, added: 2, list: [c]}}"))
	require.Equal(t, parse(t, "{spec: {kept: 1, changed: 2, added: 2, list: [c]}}"), merged)
	require.Equal(t, parse(t, before), live)
}

func TestIsImmutable(t *testing.T) {
	invalid := func(detail string) error {
		return apierrors.NewInvalid(schema.GroupKind{Kind: "Service"}, "web", field.ErrorList{field.Invalid(field.NewPath("spec"), "x", detail)})
	}
	require.True(t, isImmutable(invalid("field is immutable")))
	require.True(t, isImmutable(invalid("may not change once set")))
	require.False(t, isImmutable(invalid("must be between 1 and 65535")))
	require.False(t, isImmutable(errors.New("the connection cannot change")))
}

func TestIsKept(t *testing.T) {
	pruning := &provenance.Run{}
	pruning.Spec.Kustomization.Prune = true
	release := &provenance.Run{Kind: "HelmRelease"}
	for name, test := range map[string]struct {
		run  *provenance.Run
		live string
		kept bool
	}{
		"prune is on":                  {pruning, "{}", false},
		"prune is off":                 {&provenance.Run{}, "{}", true},
		"an annotation disables prune": {pruning, "{metadata: {annotations: {kustomize.toolkit.fluxcd.io/prune: Disabled}}}", true},
		"a label disables prune":       {pruning, "{metadata: {labels: {kustomize.toolkit.fluxcd.io/prune: disabled}}}", true},
		"both disable prune": {
			pruning, "{metadata: {labels: {kustomize.toolkit.fluxcd.io/prune: disabled}, annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}}}", true,
		},
		"a chart's object":           {release, "{}", false},
		"Helm is told to keep it":    {release, "{metadata: {annotations: {helm.sh/resource-policy: keep}}}", true},
		"a CRD from the crds folder": {release, "{kind: CustomResourceDefinition}", true},
		"a CRD from a template":      {release, "{kind: CustomResourceDefinition, metadata: {labels: {app.kubernetes.io/managed-by: Helm}}}", false},
	} {
		t.Run(name, func(t *testing.T) {
			require.Equal(t, test.kept, isKept(&unstructured.Unstructured{Object: parse(t, test.live)}, test.run))
		})
	}
}

func TestOwnersOf(t *testing.T) {
	require.Empty(t, ownersOf(parse(t, "{metadata: {labels: {kustomize.toolkit.fluxcd.io/name: half}}}")))
	both := ownersOf(parse(t, `{metadata: {labels: {
		kustomize.toolkit.fluxcd.io/namespace: team, kustomize.toolkit.fluxcd.io/name: old,
		helm.toolkit.fluxcd.io/namespace: team, helm.toolkit.fluxcd.io/name: new}}}`))
	require.Equal(t, []owner{applierOf(&provenance.Run{Name: "team/old"}), applierOf(&provenance.Run{Name: "team/new", Kind: "HelmRelease"})}, both)
}
