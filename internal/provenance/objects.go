package provenance

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// inspectObjects looks for surprises in one run that are no single patch's doing.
func (a *analysis) inspectObjects(run *Run) {
	for i := range run.steps {
		step := &run.steps[i]
		for _, effect := range step.Effects {
			o := run.known[effect.Object]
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
	for _, o := range run.final {
		if o.Final.GetAPIVersion() == "" && !run.IsRelease() {
			a.findDroppedDocument(o) // a plain render keeps it, and Flux would not
		}
		a.findMisspeltIn(o)
		a.findUnknownKeys(o)
	}
}

// Written returns where the field at pointer was last set, or else where its object was.
func (o *Object) Written(pointer string) stages.Position {
	f := o.fold().root.at(pointer)
	if f == nil {
		f, pointer = o.fold().root, ""
	}
	w := o.author(f)
	found := o.locate(pointer, w)
	if at := cmp.Or(found.position(found.line), o.run.steps[w.step].At); at.Line > 0 || pointer == "" {
		return cmp.Or(at, stages.At(o.file(), 0))
	}
	return o.Written(pointer[:strings.LastIndex(pointer, "/")])
}

func (a *analysis) findRenamedNamespace(o *Object, step *stages.Step, effect stages.Effect) {
	for _, change := range effect.Changes {
		from := text(change.From)
		if change.Field != "/metadata/name" || isPlaceholder(from) {
			continue
		}
		a.add(o.run, Finding{
			Code: stages.NamespaceRenamed, Severity: stages.Warning, Position: step.At, Title: "a Namespace is renamed",
			Detail: fmt.Sprintf("%s also renames Namespace objects, so the Namespace %s of %s becomes %s", describe(step), from, o.file(), text(change.To)),
			Fix:    fmt.Sprintf("name it %s in that file, or render it from another Kustomization", text(change.To)),
		})
	}
}

// isPlaceholder recognises a name that was written to be replaced.
func isPlaceholder(name string) bool {
	return len(validation.IsDNS1123Label(name)) > 0 || slices.ContainsFunc(
		[]string{"not-used", "unused", "placeholder", "replace", "changeme", "change-me", "dummy", "template"},
		func(word string) bool { return strings.Contains(name, word) })
}

func (a *analysis) findDroppedDocument(o *Object) {
	root := o.fold().root
	if root.child("apiVersion") != nil {
		return
	}
	finding := Finding{
		Code: stages.DocumentDropped, Severity: stages.Warning, Position: o.Written(""), Title: "a document is dropped",
		Detail: o.Name() + " has no apiVersion", Fix: "add apiVersion",
	}
	for key := range root.children() {
		if nearSpelling(key, "apiVersion") {
			finding.Position, finding.Fix = o.Written(jsondoc.JoinPointer("", key)), "spell the key apiVersion"
			finding.Detail += ", only " + key
		}
	}
	finding.Detail += `; "flux build" leaves it out without a word, and in the cluster it fails the whole Kustomization`
	a.add(o.run, finding)
}

// findDroppedMetadata reports labels that Flux throws away because one of them is no string.
func (a *analysis) findDroppedMetadata(o *Object, step int, effect stages.Effect) {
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
	w := o.author(o.before(step).at(culprits[0]))
	at := o.run.steps[w.step].At
	if o.run.steps[w.step].Kind == stages.StepResource {
		found := o.locate(culprits[0], w)
		at = found.position(found.line)
	}
	a.add(o.run, Finding{
		Code: stages.MetadataDropped, Severity: stages.Warning, Position: at, Title: "labels or annotations are dropped",
		Detail: fmt.Sprintf("%s of %s is not a string, so Flux discards the whole map: %s", jsondoc.FieldName(culprits[0]), o.Name(), mention(lost)),
		Fix:    "put the value in quotes; if it comes from a variable, put the quotes in the variable",
	})
}

// clusterKey is equal for objects that the API server takes for the same.
type clusterKey struct {
	cluster, group, kind, namespace, name string
	// hook sets a chart's hook apart from the lasting object that it may also have.
	hook bool
}

func (o *Object) clusterKey() clusterKey {
	id := o.last().id
	return clusterKey{o.run.Cluster, id.Group, id.Kind, o.Namespace(), id.Name, o.IsHook()}
}

// marked reports whether one of Flux's keys, as a label or an annotation, has one of values.
func (o *Object) marked(key string, values ...string) bool {
	return slices.ContainsFunc(values, func(value string) bool {
		return strings.EqualFold(o.last().annotations[fluxGroup+key], value) || strings.EqualFold(o.last().labels[fluxGroup+key], value)
	})
}

// Yields reports whether Flux is told to leave the object alone once it exists.
func (o *Object) Yields() bool {
	return o.marked("/ssa", kustomizev1.IfNotPresentValue, kustomizev1.IgnoreValue) || o.marked("/reconcile", kustomizev1.DisabledValue)
}

func (a *analysis) findDuplicates() {
	owners := map[clusterKey]*Object{}
	for _, run := range a.runs {
		for _, o := range run.final {
			key := o.clusterKey()
			first := owners[key]
			switch {
			case o.Yields() || o.IsHook() || o.IsChartCRD() || len(variablesIn([]string{key.namespace, key.name})) > 0:
			case first == nil:
				owners[key] = o
			case first.run != run:
				title := "two Kustomizations render the same object"
				if run.IsRelease() || first.run.IsRelease() {
					title = "a chart renders an object that another run has too"
				}
				a.add(run, Finding{
					Code: stages.ObjectRenderedTwice, Severity: stages.Warning, Position: o.Written(""), Title: title,
					Detail: fmt.Sprintf("%s is rendered by %s (from %s) and by %s; each takes it from the other on every run, and either can prune it",
						o.Name(), first.run.Label(), first.file(), run.Label()),
					Fix: "leave it out of one of them",
				})
			}
		}
	}
}

func (a *analysis) findAutoscaled() {
	workloads := map[clusterKey]*Object{}
	for _, run := range a.runs {
		for _, o := range run.final {
			if replicas, _, _ := unstructured.NestedFieldNoCopy(o.Final.Object, "spec", "replicas"); replicas != nil && !o.Yields() {
				key := o.clusterKey()
				key.group = ""
				workloads[key] = o
			}
		}
	}
	for _, run := range a.runs {
		for _, scaler := range run.final {
			if workload := workloads[scaler.scales()]; workload != nil && !workload.run.ignoresReplicas() {
				a.add(workload.run, Finding{
					Code: stages.ReplicasAutoscaled, Severity: stages.Warning, Position: workload.Written("/spec/replicas"), Title: "replicas are set under an autoscaler",
					Detail: fmt.Sprintf("%s scales %s, and every run sets its replicas back", scaler.Name(), workload.Name()),
					Fix:    "remove spec.replicas",
				})
			}
		}
	}
}

// scales returns the workload that an autoscaler names, less its group, or the zero key.
func (o *Object) scales() clusterKey {
	if kind := o.Final.GetKind(); kind != "HorizontalPodAutoscaler" && kind != "ScaledObject" {
		return clusterKey{}
	}
	target, _, _ := unstructured.NestedStringMap(o.Final.Object, "spec", "scaleTargetRef")
	return clusterKey{cluster: o.run.Cluster, kind: cmp.Or(target["kind"], "Deployment"), namespace: o.Namespace(), name: target["name"]}
}

func (r *Run) ignoresReplicas() bool {
	if release := r.Spec.Release; release != nil { // only the correction of drift sets them back
		drift := release.Spec.DriftDetection
		return drift == nil || drift.Mode != helmv2.DriftDetectionEnabled ||
			slices.ContainsFunc(drift.Ignore, func(rule helmv2.IgnoreRule) bool { return slices.Contains(rule.Paths, "/spec/replicas") })
	}
	return slices.ContainsFunc(r.Spec.Kustomization.Ignore, func(rule kustomizev1.IgnoreRule) bool { return slices.Contains(rule.Paths, "/spec/replicas") })
}
