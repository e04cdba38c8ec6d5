package readiness_test

import (
	"strings"
	"testing"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"github.com/fluxcd/pkg/apis/kustomize"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/stages/kit/readiness"
)

func compile(t *testing.T, text string) (readiness.Rules, error) {
	t.Helper()
	var entries []kustomize.CustomHealthCheck
	require.NoError(t, yaml.Unmarshal([]byte(text), &entries))
	return readiness.NewRules(entries)
}

func judge(t *testing.T, entries, kind, state string) (*status.Result, error) {
	t.Helper()
	rules, err := compile(t, entries)
	require.NoError(t, err)
	object := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte("{apiVersion: example.com/v2, kind: "+kind+", metadata: {generation: 2}, status: "+state+"}"), object))
	return rules.For(object.GroupVersionKind().GroupKind()).Judge(t.Context(), object)
}

func TestRules(t *testing.T) {
	const entries = `
- {apiVersion: example.com/v1, kind: Database, inProgress: has(status.busy), failed: has(status.broken), current: status.up}
- {apiVersion: example.com/v1, current: "status.?phase.orValue('').lowerAscii() == 'done'"}`
	for name, test := range map[string]struct {
		kind, state string
		want        status.Status
	}{
		"current makes it ready":              {"Database", "{up: true}", status.CurrentStatus},
		"nothing true is in progress":         {"Database", "{up: false}", status.InProgressStatus},
		"failed comes before current":         {"Database", "{up: true, broken: 1}", status.FailedStatus},
		"inProgress comes before failed":      {"Database", "{busy: 1, broken: 1}", status.InProgressStatus},
		"a stale status is not judged":        {"Database", "{up: true, observedGeneration: 1}", status.InProgressStatus},
		"an entry with no kind takes a group": {"Queue", "{phase: Done}", status.CurrentStatus},
	} {
		t.Run(name, func(t *testing.T) {
			result, err := judge(t, entries, test.kind, test.state)
			require.NoError(t, err)
			require.Equal(t, test.want, result.Status)
		})
	}
}

func TestEvaluationIsBounded(t *testing.T) {
	for name, text := range map[string]string{
		"in time":   strings.Repeat("[0,1,2,3,4,5,6,7,8,9].all(x, ", 9) + "true" + strings.Repeat(")", 9),
		"in memory": "'a'" + strings.Repeat(".replace('a', 'aaaaaaaaaa')", 8) + " == ''",
	} {
		t.Run(name, func(t *testing.T) {
			_, err := judge(t, `[{apiVersion: example.com/v1, current: "`+text+`"}]`, "Queue", "{}")
			require.ErrorContains(t, err, "cost limit exceeded")
		})
	}
}

func TestInvalidExpressionsAreNamed(t *testing.T) {
	_, err := compile(t, "[{apiVersion: v1, kind: Pod, current: 'true', failed: 'a +'}]")
	require.ErrorContains(t, err, "spec.healthCheckExprs[0].failed")
	_, err = compile(t, "[{apiVersion: v1, kind: Pod, current: 'true'}, {apiVersion: v1, kind: Pod, current: 'false'}]")
	require.ErrorContains(t, err, "spec.healthCheckExprs[1]: an earlier entry")
	_, err = readiness.NewDependency("dep.metadata.name")
	require.ErrorContains(t, err, "not bool")
	_, err = readiness.NewDependency("other.ready == true")
	require.ErrorContains(t, err, "undeclared reference to 'other'")
}
