package health

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/fluxcd/cli-utils/pkg/object"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/kustomize"
	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/ssa"
	ssautil "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/readiness"
)

// checksOf returns what a run waits for. spec.wait overrides spec.healthChecks.
func checksOf(ctx context.Context, job *stages.Job, spec *api.KustomizationSpec) ([]*check, error) {
	objects, err := stages.ObjectsSlot.Get(ctx, job.Payloads)
	if err != nil {
		return nil, err
	}
	var checks []*check
	if spec.Wait {
		checks, err = appliedChecks(ctx, job)
	} else {
		checks, err = listedChecks(spec.HealthChecks)
	}
	if err != nil {
		return nil, err
	}
	if err := assignRules(checks, spec.HealthCheckExprs, ssautil.ExtractJobsWithTTL(objects)); err != nil {
		return nil, err
	}
	// A Kustomization that applies itself is ready only when this stage has ended.
	itself := object.ObjMetadata{
		GroupKind: kustomizev1.GroupVersion.WithKind(kustomizev1.KustomizationKind).GroupKind(),
		Namespace: job.Namespace, Name: job.Name,
	}
	return slices.DeleteFunc(checks, func(check *check) bool { return check.id == itself }), nil
}

// assignRules gives each check its rule from spec.healthCheckExprs, and marks the Jobs that expire.
func assignRules(checks []*check, expressions []kustomize.CustomHealthCheck, expiring object.ObjMetadataSet) error {
	rules, err := readiness.NewRules(expressions)
	if err != nil {
		return stages.Fail(meta.InvalidCELExpressionReason, err)
	}
	for _, check := range checks {
		check.expires = expiring.Contains(check.id)
		check.rule = rules.For(check.id.GroupKind)
	}
	return nil
}

// appliedChecks covers the inventory, except for the objects that apply skipped.
func appliedChecks(ctx context.Context, job *stages.Job) ([]*check, error) {
	applied, err := stages.AppliedSlot.Get(ctx, job.Payloads)
	if err != nil {
		return nil, err
	}
	skipped := map[string]bool{}
	for _, action := range applied.Actions {
		skipped[action.Object] = action.Action == ssa.SkippedAction.String()
	}
	var checks []*check
	for _, entry := range applied.Inventory {
		id, err := object.ParseObjMetadata(entry.ID)
		if err != nil {
			return nil, err
		}
		if check := newCheck(id, entry.Version); !skipped[check.name()] {
			checks = append(checks, check)
		}
	}
	return checks, nil
}

func listedChecks(references []meta.NamespacedObjectKindReference) ([]*check, error) {
	checks := make([]*check, len(references))
	for i, reference := range references {
		version, err := schema.ParseGroupVersion(cmp.Or(reference.APIVersion, "apps/v1"))
		if err != nil {
			return nil, stages.Fail(meta.HealthCheckFailedReason, fmt.Errorf("spec.healthChecks[%d].apiVersion: %w", i, err))
		}
		id := object.ObjMetadata{GroupKind: version.WithKind(reference.Kind).GroupKind(), Namespace: reference.Namespace, Name: reference.Name}
		checks[i] = newCheck(id, version.Version)
	}
	return checks, nil
}
