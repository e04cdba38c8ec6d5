package dryrun

import (
	"context"
	"fmt"

	"github.com/fluxcd/cli-utils/pkg/object"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/holdmark"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// staleObjects lists what the inventory of the run's object holds and no run renders.
func staleObjects(ctx context.Context, cluster client.Client, finder *secretFinder, run *provenance.Run, rendered map[string]bool) ([]diff.Difference, error) {
	applier := applierOf(run)
	if !applier.exists() {
		return nil, nil
	}
	inventory, masking, err := inventoryOf(ctx, cluster, applier)
	if err != nil {
		return nil, err
	}
	var stale []diff.Difference
	for _, entry := range inventory {
		id, err := object.ParseObjMetadata(entry.ID)
		if err != nil {
			return nil, fmt.Errorf("the inventory of %s: %w", run.Name, err)
		}
		if rendered[entry.ID] {
			continue
		}
		if id.Namespace == "" && rendered[inNamespace(id, run)] {
			continue
		}
		found, err := read(ctx, cluster, id.GroupKind.WithVersion(entry.Version), client.ObjectKey{Namespace: id.Namespace, Name: id.Name})
		if err != nil {
			return nil, err
		}
		if found == nil {
			continue
		}
		secrets, err := finder.secretsIn(ctx, run, found)
		if err != nil {
			return nil, err
		}
		name := kubeobj.NameOf(found)
		difference := diff.Difference{Object: secrets.RedactObjectName(run.RedactObjectName(masking.Show(name))), Run: run.Label(), Action: diff.Prune, Cause: diff.WhyGone(run, name, "")}
		if isKept(found, run) {
			difference.Action = diff.Orphan
		}
		stale = append(stale, difference)
	}
	return stale, nil
}

func isKept(live *unstructured.Unstructured, run *provenance.Run) bool {
	if run.IsRelease() {
		fromCRDsFolder := live.GetKind() == "CustomResourceDefinition" && live.GetLabels()["app.kubernetes.io/managed-by"] != "Helm"
		return fromCRDsFolder || live.GetAnnotations()[helmspec.KeepAnnotation] == "keep"
	}
	return !run.Spec.Kustomization.Prune || kubeobj.IsKeptFromPrune(holdmark.Without(live))
}

// inNamespace returns the id that a cluster-scoped custom resource has in a
// render, where kustomize cannot know its scope and gives it a namespace.
func inNamespace(id object.ObjMetadata, run *provenance.Run) string {
	for _, o := range run.Rendered() {
		if o.Final.GetName() == id.Name && o.Final.GroupVersionKind().GroupKind() == id.GroupKind {
			id.Namespace = asApplied(o).GetNamespace()
		}
	}
	return id.String()
}
