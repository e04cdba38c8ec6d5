package api_test

import (
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api"
)

func healthy(digests ...string) (renders api.HealthyRenders) {
	for _, digest := range digests {
		renders = append(renders, api.HealthyRender{Digest: digest})
	}
	return renders
}

func TestHealthyRendersKeepTheLastThreeThatDiffer(t *testing.T) {
	require.Equal(t, healthy("b", "c", "a"), healthy("c", "b", "a").With(api.HealthyRender{Digest: "b"}))
	require.Equal(t, healthy("d", "c", "b"), healthy("c", "b", "a").With(api.HealthyRender{Digest: "d"}))
	require.Equal(t, healthy("b", "a"), healthy("c", "b", "a").BackTo("b"))
	require.Empty(t, healthy("c", "b").BackTo("a"))
}

func TestRollbackTarget(t *testing.T) {
	const succeeded = meta.ReconciliationSucceededReason
	for name, test := range map[string]struct {
		ready           metav1.ConditionStatus
		latest, outcome string
		renders         api.HealthyRenders
		want            string
	}{
		"is the render before one that is Ready":         {metav1.ConditionTrue, "b", succeeded, healthy("b", "a"), "a"},
		"is the render before one that failed":           {metav1.ConditionFalse, "c", meta.HealthCheckFailedReason, healthy("b", "a"), "b"},
		"is not a render that has since become unwell":   {metav1.ConditionFalse, "b", meta.HealthCheckFailedReason, healthy("b", "a"), "a"},
		"is the last render while the next one is tried": {metav1.ConditionUnknown, "b", succeeded, healthy("b", "a"), "b"},
		"is the last render when the next fails to form": {metav1.ConditionFalse, "b", succeeded, healthy("b", "a"), "b"},
		"is missing after the first render":              {metav1.ConditionTrue, "a", succeeded, healthy("a"), ""},
	} {
		t.Run(name, func(t *testing.T) {
			status := api.KustomizationStatus{HealthyRenders: test.renders}
			status.Conditions = []metav1.Condition{{Type: meta.ReadyCondition, Status: test.ready}}
			status.History = meta.History{{Digest: test.latest, LastReconciledStatus: test.outcome}}
			target, found := status.RollbackTarget()
			require.Equal(t, test.want, target.Digest)
			require.Equal(t, test.want != "", found)
		})
	}
}
