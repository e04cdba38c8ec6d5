package reconciler

import (
	"context"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/findings"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/store"
)

const (
	maxWarnings = 10
	// maxDescendants bounds the renders that are read to judge one run's patches.
	maxDescendants = 256
)

// FindingWarnings returns the warnings that a run, which ended with last, has to answer for. They include
// the patches that it wrote into its children, which are judged by the children's last renders.
func FindingWarnings(ctx context.Context, env *controller.Env, top *provenance.Run, last store.Entry) (warnings []api.Warning, err error) {
	if last.Outcome == store.Failed && !top.Skipped {
		top.SetFailure(last.Stage, last.Message)
	}
	runs, err := withDescendants(ctx, env, top)
	if err != nil {
		return nil, err
	}
	options := findings.Options{Partial: true, InServer: true}
	hasApplied := last.Outcome == store.Succeeded || last.Stage == string(stages.Health)
	if hasApplied && top.IsKustomization() && top.Spec.Kustomization.KubeConfig == nil && !top.Spec.Kustomization.HasAgent() {
		options.ClusterLacks = func(kind, namespace, name string) bool {
			return clusterLacks(ctx, env, controller.NewRef(kind, namespace, name))
		}
	}
	report, err := findings.Explain(runs, options)
	if err != nil && !store.Lost(err) {
		return nil, err
	}
	if report == nil {
		return nil, nil
	}
	for i, explained := range report.Runs {
		for _, finding := range explained.Findings {
			injected := finding.Injected && explained.Run.Parent == top
			ours := i == 0 || injected
			if ours && finding.Severity == stages.Warning {
				warnings = append(warnings, api.Warning{
					Code:    string(finding.Code),
					At:      controller.Clip(finding.At),
					Message: controller.Clip(finding.Message),
					Fix:     controller.Clip(finding.Fix),
				})
			}
		}
	}
	return warnings, nil
}

// clusterLacks reports whether the API server says that a Flux object or a ConfigMap does not exist.
func clusterLacks(ctx context.Context, env *controller.Env, ref controller.Ref) bool {
	var object client.Object
	source, isSource := sourcespec.KindNamed(ref.Kind)
	switch {
	case isSource:
		object = source.New()
	case ref.Kind == "ConfigMap":
		object = &corev1.ConfigMap{}
	case ref.Kind == kustomizev1.KustomizationKind || ref.Kind == helmv2.HelmReleaseKind:
		object = controller.NewApplier(ref.Kind)
	default:
		return false
	}
	return apierrors.IsNotFound(env.Live.Get(ctx, ref.ObjectKey, object))
}

// withDescendants adds the last renders of the Kustomizations below top if top has a patch,
// and those of the HelmReleases if a patch reaches into charts.
func withDescendants(ctx context.Context, env *controller.Env, top *provenance.Run) ([]*provenance.Run, error) {
	hasPatch := slices.ContainsFunc(top.Steps(), func(step stages.Step) bool { return step.Patch != nil })
	if !hasPatch || top.IsRelease() {
		return []*provenance.Run{top}, nil
	}
	charts := slices.ContainsFunc(top.Spec.Kustomization.Patches, func(patch api.Patch) bool { return patch.Charts })
	loaded := 0
	return provenance.WithDescendants(top, func(parent *provenance.Run, child *provenance.Object) (*provenance.Run, error) {
		isRelease := kubeobj.IsHelmRelease(child.Final)
		needed := charts || !isRelease
		if !needed || !isReconciled(env, child.Final) {
			return nil, nil
		}
		loaded++
		ref := controller.NewRef(child.Final.GetKind(), child.Final.GetNamespace(), child.Final.GetName())
		below := &provenance.Run{Name: ref.ObjectKey.String(), Skipped: true}
		if loaded <= maxDescendants && isAppliedBy(ctx, env, ref, parent.Name) {
			entry, err := LastRender(ctx, env, ref)
			if err == nil {
				below, err = LoadRecord(ctx, env, ref.ObjectKey, entry)
			}
			if err != nil {
				return nil, err
			}
		}
		if isRelease {
			below.Kind = ref.Kind
		}
		return below, nil
	})
}

// isAppliedBy reports whether an object has the owner labels of parent. To
// render an object is not enough to read its runs: it may be another tenant's.
func isAppliedBy(ctx context.Context, env *controller.Env, ref controller.Ref, parent string) bool {
	object := controller.NewApplier(ref.Kind)
	if env.Client.Get(ctx, ref.ObjectKey, object) != nil {
		return false
	}
	owner, found := kubeobj.ParentOf(object)
	return found && owner.String() == parent
}

// SetWarnings puts as many warnings in the status as fit, and counts the rest.
func SetWarnings(status *api.RunStatus, warnings []api.Warning) {
	status.Warnings = warnings[:min(len(warnings), maxWarnings)]
	status.MoreWarnings = len(warnings) - len(status.Warnings)
}

// EmitWarnings emits an Event for each warning that is new.
func EmitWarnings(events controller.EventRecorder, before, after []api.Warning) {
	for _, warning := range after {
		if !slices.Contains(before, warning) {
			events.Advisory(eventReason(warning.Code), describe(warning))
		}
	}
}

// FailureMessage returns the error that ended a run, with the warning that explains it, if one does.
func FailureMessage(last store.Entry, warnings []api.Warning) string {
	for _, warning := range warnings {
		code := stages.Code(warning.Code)
		if findings.RestatesError(code) {
			return describe(warning)
		}
		if addsToError(code, last) {
			return strings.TrimSpace(last.Message) + "\n" + describe(warning)
		}
	}
	return last.Message
}

func addsToError(code stages.Code, last store.Entry) bool {
	switch {
	case last.Stage == string(stages.Apply):
		return code == stages.FieldRefused
	case last.Reason == stages.UnmatchedReason:
		return code == stages.PatchUnmatched
	}
	return findings.AddsToError(code)
}

func describe(warning api.Warning) string {
	text := warning.Message
	if warning.At != "" {
		text = warning.At + ": " + text
	}
	if warning.Fix != "" {
		text += ". Fix: " + warning.Fix
	}
	return text
}

// eventReason turns patch-unmatched into PatchUnmatched.
func eventReason(code string) (reason string) {
	for word := range strings.SplitSeq(code, "-") {
		reason += strings.ToUpper(word[:1]) + word[1:]
	}
	return reason
}
