package findings

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api/changepolicy"
	"github.com/sluice-gitops/sluice/internal/controller/policy"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
)

const (
	changePolicyInvalid stages.Code = "change-policy-invalid"
	changePolicyUnused  stages.Code = "change-policy-unused"
)

func changePolicyIn(o *provenance.Object) *changepolicy.ChangePolicy {
	if o.Final.GetKind() != changepolicy.Kind {
		return nil
	}
	written, _ := policy.Typed(o.Final).(*changepolicy.ChangePolicy)
	return written
}

// findInvalidChangePolicy reports what would make a policy hold every change.
func (a *analysis) findInvalidChangePolicy(o *provenance.Object) {
	written := changePolicyIn(o)
	if written == nil {
		return
	}
	for _, problem := range policy.Validate(written.Spec) {
		if strings.Contains(problem.Message, "${") { // only the cluster knows the variable
			continue
		}
		a.add(o.Run(), Finding{
			Code: changePolicyInvalid, Severity: stages.Warning, Position: o.Position(problem.Field), Title: "a ChangePolicy is invalid",
			Detail: fmt.Sprintf("%s, so %s would hold every change that it selects", problem.Message, o.Name()), Fix: "correct the field",
		})
	}
}

// findUnusedChangePolicies reports a selector that selects nothing or has a typo, and a rollbackOnFailure that no health check can lead to.
func (a *analysis) findUnusedChangePolicies(all *inventory) {
	selectable := slices.Concat(all.byKind["Kustomization"], all.byKind["HelmRelease"], all.byKind["Fleet"])
	for _, o := range all.byKind[changepolicy.Kind] {
		written := changePolicyIn(o)
		if written == nil {
			continue
		}
		own := keyOfObject(o)
		finding := Finding{Code: changePolicyUnused, Severity: stages.Warning, Title: "a ChangePolicy has no effect"}
		var beside []metav1.Object
		for _, other := range selectable {
			key := keyOfObject(other)
			if key.cluster != own.cluster || key.namespace != own.namespace {
				continue
			}
			typed := policy.Typed(other.Final)
			if typed == nil {
				continue
			}
			beside = append(beside, typed)
			if policy.Picks(written.Spec, typed) && written.Spec.RollbackOnFailure && policy.ChecksNoHealth(typed) {
				finding.Position = o.Position("/spec/rollbackOnFailure")
				finding.Detail = fmt.Sprintf("%s has neither wait nor healthChecks, so %s never rolls it back", other.Name(), o.Name())
				finding.Fix = "set wait: true in " + other.Name()
				a.add(o.Run(), finding)
			}
		}
		written.Namespace = own.namespace
		mistake := policy.JudgeSelector(written, nil, beside)
		if mistake == nil {
			continue
		}
		mayLackObjects := all.hasUnread || !a.hasKustomizations()
		if mayLackObjects && !mistake.IsTypo {
			finding.Severity = stages.Note
		}
		finding.Position = o.Position("/spec/selector")
		finding.Detail = o.Name() + " " + mistake.Message
		finding.Fix = "put the policy in the namespace of those objects, and select the labels that they have themselves"
		if mistake.IsTypo {
			finding.Fix = "select the label as the objects have it"
		}
		a.add(o.Run(), finding)
	}
}
