package preview

import (
	"cmp"

	"github.com/fluxcd/pkg/apis/meta"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/validate"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// refusals returns a warning for each field of the node's spec that serve would stall on. It covers
// the HelmReleases in the node's render too, if those have no runs of their own.
func (w *walk) refusals(n *node, run *provenance.Run) []stages.Finding {
	warnings := n.refusals()
	if w.Charts {
		return warnings
	}
	for _, object := range run.Rendered() {
		if kubeobj.IsHelmRelease(object.Final) {
			warnings = append(warnings, w.newChild(n, object).refusals()...)
		}
	}
	return warnings
}

func (n *node) refusals() (warnings []stages.Finding) {
	for _, problem := range n.specProblems() {
		pointer := n.declaredPointer(problem.Field)
		value, _ := n.declared.Value(pointer)
		if text, isText := value.(string); isText && hasVariable(text) {
			continue // the cluster may have a value for the variable
		}
		message := problem.Message
		if problem.Reason == meta.InvalidCELExpressionReason && n.declared.IsSecret(pointer) {
			message = jsondoc.FieldName(problem.Field) + " is invalid; the error is not shown, because it may quote a secret"
		}
		warnings = append(warnings, stages.Finding{
			Code:     stages.SpecRefused,
			Severity: stages.Warning,
			At:       n.declared.Run().Absolute(n.declared.Position(pointer)),
			Message:  n.declared.Redact(n.declared.Name() + ": " + message),
			Fix:      "correct the field, or remove it",
		})
	}
	return warnings
}

func (n *node) specProblems() []validate.Problem {
	switch {
	case n.declared == nil, n.isResourceSet(), n.undecodable, n.problem != "":
		return nil // there is no spec, or it may be decoded only in part
	case n.isRelease():
		return validate.HelmRelease(n.releaseSpec)
	}
	return validate.Kustomization(&n.inputs.spec.Kustomization)
}

// declaredPointer returns where a field of the node's spec stands in n.declared.
func (n *node) declaredPointer(pointer string) string {
	if n.member == nil {
		return pointer
	}
	return cmp.Or(n.member.Spec.Member.Origins[pointer], "/spec/template"+pointer)
}
