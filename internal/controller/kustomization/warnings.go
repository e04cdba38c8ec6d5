package kustomization

import (
	"context"
	"errors"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/reconciler"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// foldWarnings explains the run that has just finished.
func (c *Controller) foldWarnings(ctx context.Context, k *api.Kustomization, run *controller.Run) error {
	defer controller.RecoverAndLog(ctx)
	name := client.ObjectKeyFromObject(k)
	recorded, recordErr := reconciler.LoadRecord(ctx, c.env, name, run.Last())
	applied, _, appliedErr := controller.Payload(ctx, run, stages.AppliedSlot)
	if err := errors.Join(recordErr, appliedErr); err != nil {
		return err
	}
	ofFindings, err := reconciler.FindingWarnings(ctx, c.env, recorded, run.Last())
	if err != nil {
		return err
	}
	// The warning about contested objects is not the run's. It is kept up to date on its own.
	warnings := slices.DeleteFunc(k.Status.Warnings, func(warning api.Warning) bool { return !isContestedWarning(warning) })
	if run.Failed() && applied.Refused != nil {
		warnings = append(warnings, refusalWarnings(recorded, *applied.Refused)...)
	}
	warnings = slices.Concat(warnings, fluxWarnings(ctx, run, applied), reconciler.FightWarnings(ctx, run, c.drift.Fights(name), "spec.ignore"), ofFindings)
	reconciler.SetWarnings(&k.Status.RunStatus, warnings)
	return nil
}

// refusalWarnings says who wrote the fields that the API server refused.
func refusalWarnings(recorded *provenance.Run, refused stages.Refusal) []api.Warning {
	for _, object := range recorded.Rendered() {
		if kubeobj.NameOf(object.Final) != refused.Object {
			continue
		}
		message := object.Name() + " comes from " + object.AuthorOf("").String()
		if blamed := object.BlameFields(refused.Fields); blamed != "" {
			message = "in " + object.Name() + ", " + blamed
		}
		return []api.Warning{{Code: string(stages.FieldRefused), Message: controller.Clip(object.Redact(message))}}
	}
	return nil
}

// fluxWarnings names the parts of Flux that the run did not apply, and what it would not prune.
func fluxWarnings(ctx context.Context, run *controller.Run, applied stages.Applied) (warnings []api.Warning) {
	warn := func(objects []string, why, fix string) {
		if len(objects) > 0 {
			message := controller.Clip(why + ": " + run.Redact(ctx, strings.Join(objects, ", ")))
			warnings = append(warnings, api.Warning{Code: string(stages.FluxLeftAlone), Message: message, Fix: fix})
		}
	}
	warn(applied.Replaced, "not applied, since Sluice stands in for these parts of Flux",
		"remove them from the repository once you will not go back; that deletes no workload")
	warn(applied.Unpruned, "no longer managed and not pruned, since that could delete workloads or stop their delivery",
		"delete by hand what nothing needs")
	return warnings
}
