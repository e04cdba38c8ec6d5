package validate_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/validate"
	"github.com/sluice-gitops/sluice/stages/kit/readiness"
)

func TestKustomization(t *testing.T) {
	for name, test := range map[string]struct {
		spec   string
		fields []string
	}{
		"valid expressions":        {"{healthCheckExprs: [{kind: A, current: status.ready}], dependsOn: [{name: a, readyExpr: dep.ready == true}, {name: b}]}", nil},
		"a pattern over the limit": {"{ignore: [{}, {target: {name: '(.*){1000}(.*){1000}'}}]}", []string{"/spec/ignore/1"}},
		"two checks of one kind":   {"{healthCheckExprs: [{kind: A, current: a.b}, {kind: A, current: a.b}]}", []string{"/spec/healthCheckExprs"}},
		"a check with no current":  {"{healthCheckExprs: [{kind: A, failed: a.b}]}", []string{"/spec/healthCheckExprs/0/current"}},
		"several invalid expressions": {
			"{healthCheckExprs: [{kind: A, current: '('}, {kind: B, current: a.b, failed: ')'}], dependsOn: [{name: a}, {name: b, readyExpr: '('}]}",
			[]string{"/spec/healthCheckExprs/0/current", "/spec/healthCheckExprs/1/failed", "/spec/dependsOn/1/readyExpr"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var spec api.KustomizationSpec
			require.NoError(t, yaml.UnmarshalStrict([]byte(test.spec), &spec))
			var fields []string
			for _, problem := range validate.Kustomization(&spec) {
				fields = append(fields, problem.Field)
			}
			require.Equal(t, test.fields, fields)
		})
	}
}

func TestAProblemHasTheErrorOfTheHealthStage(t *testing.T) {
	var spec api.HelmReleaseSpec
	require.NoError(t, yaml.UnmarshalStrict([]byte("{healthCheckExprs: [{kind: A, current: a.b}, {kind: B, current: a.b, inProgress: '('}]}"), &spec))
	problems := validate.HelmRelease(&spec)
	require.Len(t, problems, 1)
	_, err := readiness.NewRules(spec.HealthCheckExprs)
	require.EqualError(t, err, problems[0].Message)
}
