package findings

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// inspectObjects looks for surprises in one run that are no single patch's doing.
func (a *analysis) inspectObjects(run *provenance.Run) {
	for i := range run.Steps() {
		step := run.Step(i)
		for _, effect := range step.Effects {
			o := run.AllObjects()[effect.Object]
			switch {
			case step.Rehearsed:
			case step.Kind == stages.StepNamespace:
				a.findRenamedNamespace(o, step, effect)
			case step.Kind == stages.StepDecoding && effect.Deleted:
				a.findDroppedDocument(o)
			case step.Kind == stages.StepOwnerLabels || step.Kind == stages.StepCommonMetadata:
				a.findDroppedMetadata(o, i, effect)
			}
		}
	}
	for _, o := range run.Rendered() {
		if o.Final.GetAPIVersion() == "" && !run.IsRelease() {
			a.findDroppedDocument(o) // a plain render keeps it, and Flux would not
		}
		a.findMisspeltIn(o)
		a.findUnknownKeys(o)
	}
}

func (a *analysis) findRenamedNamespace(o *provenance.Object, step *stages.Step, effect stages.Effect) {
	for _, change := range effect.Changes {
		from := show.Scalar(change.From)
		if change.Field != "/metadata/name" || isPlaceholder(from) {
			continue
		}
		a.add(o.Run(), Finding{
			Code: stages.NamespaceRenamed, Severity: stages.Warning, Position: step.At, Title: "a Namespace is renamed",
			Detail: fmt.Sprintf("%s also renames Namespace objects, so the Namespace %s of %s becomes %s", provenance.DescribeStep(step), from, o.File(), show.Scalar(change.To)),
			Fix:    fmt.Sprintf("name it %s in that file, or render it from another Kustomization", show.Scalar(change.To)),
		})
	}
}

// isPlaceholder recognises a name that was written to be replaced.
func isPlaceholder(name string) bool {
	return len(validation.IsDNS1123Label(name)) > 0 || slices.ContainsFunc(
		[]string{"not-used", "unused", "placeholder", "replace", "changeme", "change-me", "dummy", "template"},
		func(word string) bool { return strings.Contains(name, word) })
}

func (a *analysis) findDroppedDocument(o *provenance.Object) {
	if o.Has("/apiVersion") {
		return
	}
	finding := Finding{
		Code: stages.DocumentDropped, Severity: stages.Warning, Position: o.Position(""), Title: "a document is dropped",
		Detail: o.Name() + " has no apiVersion", Fix: "add apiVersion",
	}
	for _, key := range slices.Sorted(maps.Keys(o.Document())) {
		if nearSpelling(key, "apiVersion") {
			finding.Position, finding.Fix = o.Position(jsondoc.JoinPointer("", key)), "spell the key apiVersion"
			finding.Detail += ", only " + key
		}
	}
	finding.Detail += `; "flux build" leaves it out without a word, and in the cluster it fails the whole Kustomization`
	a.add(o.Run(), finding)
}

// findDroppedMetadata reports labels that Flux throws away because one of them is no string.
func (a *analysis) findDroppedMetadata(o *provenance.Object, step int, effect stages.Effect) {
	var lost, culprits []string
	for _, change := range effect.Changes {
		if change.Op != jsondoc.Remove {
			continue
		}
		lost = append(lost, jsondoc.FieldName(change.Field))
		if _, isText := change.From.(string); !isText {
			culprits = append(culprits, change.Field)
		}
	}
	if len(culprits) == 0 {
		return
	}
	at := o.PositionBefore(step, culprits[0])
	a.add(o.Run(), Finding{
		Code: stages.MetadataDropped, Severity: stages.Warning, Position: at, Title: "labels or annotations are dropped",
		Detail: fmt.Sprintf("%s of %s is not a string, so Flux discards the whole map: %s", jsondoc.FieldName(culprits[0]), o.Name(), show.List(lost)),
		Fix:    "put the value in quotes; if it comes from a variable, put the quotes in the variable",
	})
}

func (a *analysis) findDuplicates() {
	owners := map[provenance.ClusterKey]*provenance.Object{}
	for _, run := range a.runs {
		for _, o := range run.Rendered() {
			key := clusterKeyOf(o)
			first := owners[key]
			switch {
			case o.IsLeftAlone() || o.IsHook() || o.IsChartCRD() || len(provenance.VariablesIn([]string{key.Namespace, key.Name})) > 0:
			case first == nil:
				owners[key] = o
			case first.Run() != run:
				title := "two Kustomizations render the same object"
				if run.IsRelease() || first.Run().IsRelease() {
					title = "a chart renders an object that another run has too"
				}
				a.add(run, Finding{
					Code: stages.ObjectRenderedTwice, Severity: stages.Warning, Position: o.Position(""), Title: title,
					Detail: fmt.Sprintf("%s is rendered by %s (from %s) and by %s; each takes it from the other on every run, and either can prune it",
						o.Name(), first.Run().Label(), first.File(), run.Label()),
					Fix: "leave it out of one of them",
				})
			}
		}
	}
}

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
					Code: stages.ReplicasAutoscaled, Severity: stages.Warning, Position: workload.Position("/spec/replicas"), Title: "replicas are set under an autoscaler",
					Detail: fmt.Sprintf("%s scales %s, and every run sets its replicas back", scaler.Name(), workload.Name()),
					Fix:    "remove spec.replicas",
				})
			}
		}
	}
}

// scaleTarget returns the workload that an autoscaler names, less its group, or the zero key.
func scaleTarget(o *provenance.Object) provenance.ClusterKey {
	if kind := o.Final.GetKind(); kind != "HorizontalPodAutoscaler" && kind != "ScaledObject" {
		return provenance.ClusterKey{}
	}
	target, _, _ := unstructured.NestedStringMap(o.Final.Object, "spec", "scaleTargetRef")
	return provenance.ClusterKey{Cluster: clusterKeyOf(o).Cluster, Kind: cmp.Or(target["kind"], "Deployment"), Namespace: o.Namespace(), Name: target["name"]}
}

func ignoresReplicas(r *provenance.Run) bool {
	if release := r.Spec.Release; release != nil { // only the correction of drift sets them back
		drift := release.Spec.DriftDetection
		return drift == nil || drift.Mode != helmv2.DriftDetectionEnabled ||
			slices.ContainsFunc(drift.Ignore, func(rule helmv2.IgnoreRule) bool { return slices.Contains(rule.Paths, "/spec/replicas") })
	}
	return slices.ContainsFunc(r.Spec.Kustomization.Ignore, func(rule kustomizev1.IgnoreRule) bool { return slices.Contains(rule.Paths, "/spec/replicas") })
}

// clusterKeyOf identifies the cluster by its kubeconfig, where that is known.
func clusterKeyOf(o *provenance.Object) provenance.ClusterKey {
	key := o.ClusterKey()
	key.Cluster = cmp.Or(o.Run().ClusterID, key.Cluster)
	return key
}
