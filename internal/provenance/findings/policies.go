package findings

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/internal/spelling"
	"github.com/sluice-gitops/sluice/stages"
)

const policyUnmatched stages.Code = "policy-unmatched"

// Policy is a plug-in's policy that is only for some kinds.
type Policy struct {
	Name  string
	Kinds []string
	// At is where its kinds are listed.
	At stages.Position
}

// findUnmatchedPolicies reports a kind of a policy that is misspelt, and a policy that has met none of its kinds.
func (a *analysis) findUnmatchedPolicies(all *inventory) {
	if len(a.Policies) == 0 || a.Schemas == nil {
		return
	}
	rendered := slices.Collect(maps.Keys(all.byKind))
	known := slices.Concat(rendered, a.catalogOf(clusterOf(a.runs[0])).Kinds())
	for _, policy := range a.Policies {
		finding := Finding{Code: policyUnmatched, Severity: stages.Warning, Position: policy.At, Title: "a policy's kind matches nothing"}
		var isRendered, isMisspelt bool
		for _, kind := range policy.Kinds {
			isRendered = isRendered || hasKind(rendered, kind)
			if meant := spelling.Nearest(kind, known); meant != "" && !hasKind(known, kind) {
				isMisspelt = true
				finding.Detail = fmt.Sprintf("the policy %s is for %s, which is no known kind, so it checks no %s", policy.Name, kind, meant)
				finding.Fix = "write " + meant
				a.add(a.runs[0], finding)
			}
		}
		if !isRendered && !isMisspelt && !all.hasUnread {
			finding.Severity = stages.Note
			finding.Detail = fmt.Sprintf("the policy %s is for %s, and no run renders such an object", policy.Name, show.List(policy.Kinds))
			finding.Fix = "correct kinds, unless the policy is meant for other folders or for charts"
			a.add(a.runs[0], finding)
		}
	}
}

// hasKind ignores case, as a policy does.
func hasKind(kinds []string, wanted string) bool {
	return slices.ContainsFunc(kinds, func(kind string) bool { return strings.EqualFold(kind, wanted) })
}
