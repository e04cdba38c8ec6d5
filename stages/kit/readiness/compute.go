package readiness

import (
	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice-gitops/sluice/api/changepolicy"
)

// Compute is kstatus' verdict, except that a ChangePolicy is healthy whatever it selects. Its objects may be waiting for its owner.
func Compute(live *unstructured.Unstructured) (*status.Result, error) {
	result, err := status.Compute(live)
	if err != nil || result.Status != status.FailedStatus || live.GroupVersionKind().GroupKind() != changepolicy.GroupKind() {
		return result, err
	}
	for _, condition := range result.Conditions {
		if condition.Type == status.ConditionStalled && condition.Reason == changepolicy.SelectorMistakeReason {
			return &status.Result{Status: status.CurrentStatus, Message: result.Message}, nil
		}
	}
	return result, nil
}
