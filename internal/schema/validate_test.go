package schema_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	ssautil "github.com/fluxcd/pkg/ssa/utils"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice-gitops/sluice/internal/schema"
)

func parse(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	object, err := ssautil.ReadObject(strings.NewReader("---\n" + text))
	require.NoError(t, err)
	return object
}

func readValid(t *testing.T) []*unstructured.Unstructured {
	t.Helper()
	file, err := os.Open("testdata/valid.yaml")
	require.NoError(t, err)
	defer file.Close()
	objects, err := ssautil.ReadObjects(file)
	require.NoError(t, err)
	return objects
}

func describe(problems []schema.Problem) (lines []string) {
	for _, problem := range problems {
		lines = append(lines, fmt.Sprintf("%s %s; %s", problem.Pointer, problem.Why, problem.Fix))
	}
	return lines
}

func TestValidate(t *testing.T) {
	const meta = "metadata: {name: a, namespace: shop}"
	pod := func(container string) string {
		return "{apiVersion: v1, kind: Pod, " + meta + ", spec: {containers: [{name: a, image: a, " + container + "}]}}"
	}
	widget := func(spec string) string {
		return "{apiVersion: example.com/v1, kind: Widget, " + meta + ", spec: " + spec + "}"
	}
	for name, test := range map[string]struct{ object, want string }{
		"a typo":                {pod("comand: [ls]"), "/spec/containers/0/comand is an unknown field; write command"},
		"a level too high":      {pod("limits: {cpu: 1}"), "/spec/containers/0/limits is an unknown field; indent it under spec.containers[0].resources"},
		"a level too deep":      {pod("volumes: []"), "/spec/containers/0/volumes is an unknown field; move it to spec"},
		"a number for text":     {pod("env: [{name: A, value: 1}]"), "/spec/containers/0/env/0/value is a whole number, and must be a string; put the value in quotes"},
		"a quantity":            {pod("resources: {limits: {memory: 1GB, cpu: 0.5}}"), "/spec/containers/0/resources/limits/memory is not a quantity; write a number with a suffix such as m, Mi or Gi"},
		"a huge exponent":       {pod("resources: {limits: {cpu: '1e-999999999'}}"), ""},
		"a variable":            {pod("ports: [{containerPort: '${port}'}]"), ""},
		"a null":                {pod("unknown: null, args: null"), ""},
		"encrypted data":        {"{apiVersion: v1, kind: Secret, " + meta + ", data: {a: 'ENC[AES256_GCM,data:x]'}, sops: {}}", ""},
		"a role's name":         {"{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: 'system:A'}}", ""},
		"a removed version":     {"{apiVersion: extensions/v1beta1, kind: Ingress, " + meta + "}", "/apiVersion is extensions/v1beta1, in which the cluster serves no Ingress; write networking.k8s.io/v1, and adapt the fields that differ"},
		"a kind's case":         {"{apiVersion: helm.toolkit.fluxcd.io/v2, kind: Helmrelease, " + meta + "}", "/kind is Helmrelease, which helm.toolkit.fluxcd.io/v2 does not have; write HelmRelease"},
		"an operator's kind":    {"{apiVersion: notification.toolkit.fluxcd.io/v1beta3, kind: Alert, " + meta + ", spec: {providerRef: {name: a}, eventSources: [{kind: FluxInstance, name: a}]}}", ""},
		"another group of Flux": {"{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRepository, " + meta + "}", "/apiVersion is helm.toolkit.fluxcd.io/v2, in which the cluster serves no HelmRepository; write source.toolkit.fluxcd.io/v1, and adapt the fields that differ"},
		"a bare name":           {pod("env: [A]"), `/spec/containers/0/env/0 is a string, and must be a map; write "name: " before it`},
		"a CRD's rule":          {widget("{size: 9}"), "/spec breaks a rule of its CRD: size must not exceed limit; change it as the rule asks"},
		"a CRD's typo":          {widget("{sise: 1}"), "/spec/sise is an unknown field; write size"},
	} {
		t.Run(name, func(t *testing.T) {
			problems, hasSchema := schema.New("").With(readValid(t)).Validate(parse(t, test.object))
			require.True(t, hasSchema)
			require.Equal(t, test.want, strings.Join(describe(problems), "\n"))
		})
	}
}

func TestAnOlderClusterServesOlderVersions(t *testing.T) {
	problems, _ := schema.New("1.24.0").Validate(parse(t, "{apiVersion: policy/v1beta1, kind: PodDisruptionBudget, metadata: {name: a, namespace: shop}}"))
	require.Empty(t, problems)
}

func TestEachKindOfFluxHasASchema(t *testing.T) {
	for _, dir := range []string{"flux", "../../deploy/crds"} {
		crds, err := schema.ReadCRDs(dir)
		require.NoError(t, err)
		for _, crd := range crds {
			group, _, _ := unstructured.NestedString(crd.Object, "spec", "group")
			kind, _, _ := unstructured.NestedString(crd.Object, "spec", "names", "kind")
			problems, _ := schema.New("").Validate(parse(t, fmt.Sprintf("{apiVersion: %s/v0, kind: %s, metadata: {name: a}}", group, kind)))
			require.Len(t, problems, 1, kind)
			problems, hasSchema := schema.New("").Validate(crd)
			require.True(t, hasSchema)
			require.Empty(t, problems, kind)
		}
	}
	_, hasSchema := schema.New("").Validate(parse(t, "{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}}"))
	require.False(t, hasSchema)
}

func TestReadCRDsNamesABrokenFile(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "notes.json"), []byte("[1]"), 0o600))
	_, err := schema.ReadCRDs(dir)
	require.ErrorContains(t, err, "has a CustomResourceDefinition")
	require.NoError(t, os.WriteFile(filepath.Join(dir, "crd.yaml"), []byte("kind: CustomResourceDefinition\n  oops: ["), 0o600))
	_, err = schema.ReadCRDs(dir)
	require.ErrorContains(t, err, "crd.yaml")
}
