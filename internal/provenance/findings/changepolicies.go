package findings

import (
	"fmt"
	"slices"
	"strings"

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

// findUnusedChangePolicies reports a policy that selects nothing, and a rollbackOnFailure that no health check can lead to.
func (a *analysis) findUnusedChangePolicies(all *inventory) {
	selectable := slices.Concat(all.byKind["Kustomization"], all.byKind["HelmRelease"], all.byKind["Fleet"])
	for _, o := range all.byKind[changepolicy.Kind] {
		written := changePolicyIn(o)
		if written == nil {
			continue
		}
		own := keyOfObject(o)
		finding := Finding{Code: changePolicyUnused, Severity: stages.Warning, Title: "a ChangePolicy has no effect"}
		selectsAny := false
		for _, other := range selectable {
			key := keyOfObject(other)
			if key.cluster != own.cluster || key.namespace != own.namespace {
				continue
			}
			typed := policy.Typed(other.Final)
			if typed == nil || !policy.Picks(written.Spec, typed) {
				continue
			}
			selectsAny = true
			if written.Spec.RollbackOnFailure && policy.ChecksNoHealth(typed) {
				finding.Position = o.Position("/spec/rollbackOnFailure")
				finding.Detail = fmt.Sprintf("%s has neither wait nor healthChecks, so %s never rolls it back", other.Name(), o.Name())
				finding.Fix = "set wait: true in " + other.Name()
				a.add(o.Run(), finding)
			}
		}
		if selectsAny {
			continue
		}
		if all.hasUnread || !a.hasKustomizations() {
			finding.Severity = stages.Note
		}
		finding.Position = o.Position("/spec/selector")
		finding.Detail = fmt.Sprintf("%s selects no Kustomization, HelmRelease or Fleet of the namespace %s", o.Name(), own.namespace)
		finding.Fix = "put the policy in the namespace of those objects, and select the labels that they have themselves"
		a.add(o.Run(), finding)
	}
}
