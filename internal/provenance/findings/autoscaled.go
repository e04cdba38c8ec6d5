package findings

import (
	"cmp"
	"fmt"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
)

const replicasAutoscaled stages.Code = "replicas-autoscaled"

// findAutoscaled reports a workload that sets spec.replicas although an autoscaler manages it.
func (a *analysis) findAutoscaled() {
	workloads := map[provenance.ClusterKey]*provenance.Object{}
	for _, run := range a.runs {
		for _, o := range run.Rendered() {
			if replicas, _, _ := unstructured.NestedFieldNoCopy(o.Final.Object, "spec", "replicas"); replicas != nil && !o.IsLeftAlone() {
				key := clusterKeyOf(o)
				key.Group = ""
				workloads[key] = o
			}
		}
	}
	for _, run := range a.runs {
		for _, scaler := range run.Rendered() {
			if workload := workloads[scaleTarget(scaler)]; workload != nil && !ignoresReplicas(workload.Run()) {
				a.add(workload.Run(), Finding{
					Code: replicasAutoscaled, Severity: stages.Warning, Position: workload.Position("/spec/replicas"), Title: "replicas are set under an autoscaler",
					Detail: fmt.Sprintf("%s scales %s, and every run sets its replicas back", scaler.Name(), workload.Name()),
					Fix:    "remove spec.replicas",
				})
			}
		}
	}
}

// scaleTarget returns the workload that an autoscaler names, without its group, or the zero key.
func scaleTarget(o *provenance.Object) provenance.ClusterKey {
	if kind := o.Final.GetKind(); kind != "HorizontalPodAutoscaler" && kind != "ScaledObject" {
		return provenance.ClusterKey{}
	}
	target, _, _ := unstructured.NestedStringMap(o.Final.Object, "spec", "scaleTargetRef")
	return provenance.ClusterKey{Cluster: clusterKeyOf(o).Cluster, Kind: cmp.Or(target["kind"], "Deployment"), Namespace: o.Namespace(), Name: target["name"]}
}

func ignoresReplicas(run *provenance.Run) bool {
	if release := run.Spec.Release; release != nil { // only drift correction resets the replicas
		drift := release.Spec.DriftDetection
		return drift == nil || drift.Mode != helmv2.DriftDetectionEnabled ||
			slices.ContainsFunc(drift.Ignore, func(rule helmv2.IgnoreRule) bool { return slices.Contains(rule.Paths, "/spec/replicas") })
	}
	return slices.ContainsFunc(run.Spec.Kustomization.Ignore, func(rule kustomizev1.IgnoreRule) bool { return slices.Contains(rule.Paths, "/spec/replicas") })
}
