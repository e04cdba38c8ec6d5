package schema

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// This file has the commonest of the rules that the API server has in code, and in no schema.

// maxCronJobName leaves room for the suffix of a Job's name.
const maxCronJobName = 52

// checkWith reports a text for which one of Kubernetes' validation functions has an objection.
func (w *walker) checkWith(objections func(string) []string, pointer, text, want string) {
	if text != "" && !isUnknownValue(text) && len(objections(text)) > 0 {
		w.invalid(pointer, "write it in that form", "must be %s", want)
	}
}

const (
	aLabel     = "at most 63 lower-case letters, digits and dashes"
	aSubdomain = "at most 253 lower-case letters, digits, dashes and dots"
)

func (w *walker) checkMetadata(object *unstructured.Unstructured, schema *kindSchema) {
	kind := object.GroupVersionKind()
	isCustom := schema.rules != nil
	hasUsualName := slices.Contains([]string{"", "apps", "batch", "autoscaling"}, kind.Group) && kind.Kind != "Event"
	switch name := object.GetName(); {
	case kind.Group == "" && slices.Contains([]string{"Namespace", "Service"}, kind.Kind):
		w.checkWith(validation.IsDNS1123Label, "/metadata/name", name, aLabel)
	case !isCustom && kind.Kind == "CronJob" && len(name) > maxCronJobName && !isUnknownValue(name):
		w.invalid("/metadata/name", "shorten it", "is longer than %d characters", maxCronJobName)
	case isCustom || hasUsualName || kind.Kind == "Ingress":
		w.checkWith(validation.IsDNS1123Subdomain, "/metadata/name", name, aSubdomain)
	}
	if schema.namespaced {
		w.checkWith(validation.IsDNS1123Label, "/metadata/namespace", object.GetNamespace(), aLabel)
	}
	if schema.namespaced && object.GetNamespace() == "" {
		w.problems = append(w.problems, Problem{
			Kind: NoNamespace, Pointer: "/metadata", Why: "has no namespace, and Flux supplies none",
			Fix: "set metadata.namespace, or namespace in a kustomization.yaml, or spec.targetNamespace",
		})
	}
	w.checkLabels(object.Object, "/metadata/labels")
}

func (w *walker) checkLabels(object map[string]any, pointer string) {
	labels := fieldsAt(object, pointer)
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		value, _ := labels[key].(string)
		label := jsondoc.JoinPointer(pointer, key)
		w.checkWith(validation.IsQualifiedName, label, key, "named with at most 63 letters, digits, dashes, dots and underscores, after an optional domain")
		w.checkWith(validation.IsValidLabelValue, label, value, "at most 63 letters, digits, dashes, dots and underscores")
	}
}

func (w *walker) checkBuiltin(object *unstructured.Unstructured) {
	if pod := kubeobj.PodSpecOf(object); pod != "" {
		template := strings.TrimSuffix(pod, "/spec")
		w.checkPod(object, pod)
		if template != "" {
			w.checkLabels(object.Object, template+"/metadata/labels")
			w.checkSelector(object.Object, template)
		}
	}
	switch object.GetKind() {
	case "Service":
		w.checkServicePorts(object.Object)
	case "ConfigMap", "Secret":
		for _, field := range []string{"/data", "/stringData", "/binaryData"} {
			for _, key := range slices.Sorted(maps.Keys(fieldsAt(object.Object, field))) {
				w.checkWith(validation.IsConfigMapKey, jsondoc.JoinPointer(field, key), key, "named with letters, digits, dashes, dots and underscores")
			}
		}
	}
}

func (w *walker) checkSelector(object map[string]any, template string) {
	const selector = "/spec/selector/matchLabels"
	wanted := fieldsAt(object, selector)
	labels := fieldsAt(object, template+"/metadata/labels")
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		want, isText := wanted[key].(string)
		has, isSet := labels[key].(string)
		isEqual := isSet && has == want
		if isText && !isEqual && !isUnknownValue(key+want+has) {
			w.invalid(jsondoc.JoinPointer(selector, key), "give "+jsondoc.FieldName(template)+".metadata.labels the same label", "is in the selector, and the Pod template lacks it or has another value")
		}
	}
}

func (w *walker) checkPod(object *unstructured.Unstructured, pod string) {
	var volumes []string
	for _, volume := range entriesAt(object.Object, pod+"/volumes") {
		volumes = append(volumes, textAt(volume.fields, "/name"))
		w.checkWith(validation.IsDNS1123Label, volume.pointer+"/name", textAt(volume.fields, "/name"), aLabel)
	}
	knowsVolumes := !slices.ContainsFunc(volumes, isUnknownValue) && object.GetKind() != "StatefulSet" // the server leaves a StatefulSet's to its Pods
	for _, container := range slices.Concat(entriesAt(object.Object, pod+"/initContainers"), entriesAt(object.Object, pod+"/containers")) {
		w.checkWith(validation.IsDNS1123Label, container.pointer+"/name", textAt(container.fields, "/name"), aLabel)
		for _, port := range entriesAt(object.Object, container.pointer+"/ports") {
			w.checkPort(port, "containerPort")
			w.checkWith(validation.IsValidPortName, port.pointer+"/name", textAt(port.fields, "/name"), "at most 15 lower-case letters, digits and dashes")
		}
		for _, mount := range entriesAt(object.Object, container.pointer+"/volumeMounts") {
			if name := textAt(mount.fields, "/name"); knowsVolumes && name != "" && !isUnknownValue(name) && !slices.Contains(volumes, name) {
				w.invalid(mount.pointer+"/name", "add the volume to "+jsondoc.FieldName(pod)+".volumes, or correct the name", "names no volume of the Pod")
			}
		}
	}
	policy := textAt(object.Object, pod+"/restartPolicy")
	if object.GroupVersionKind().Group == "batch" && slices.Contains([]string{"", "Always"}, policy) && fieldsAt(object.Object, pod) != nil {
		w.invalid(pod, "set restartPolicy", "needs a restartPolicy of OnFailure or Never")
	}
}

func (w *walker) checkServicePorts(object map[string]any) {
	ports := entriesAt(object, "/spec/ports")
	for _, port := range ports {
		w.checkPort(port, "port")
		w.checkWith(validation.IsDNS1123Label, port.pointer+"/name", textAt(port.fields, "/name"), aLabel)
		if len(ports) > 1 && port.fields["name"] == nil {
			w.problems = append(w.problems, Problem{Kind: Missing, Pointer: port.pointer, Why: "lacks a name, which each of several ports needs", Fix: "add name"})
		}
	}
}

func (w *walker) checkPort(port entry, key string) {
	if number, isNumber := port.fields[key].(int64); isNumber && len(validation.IsValidPortNum(int(number))) > 0 {
		w.invalid(port.pointer+"/"+key, "correct the number", "is not between 1 and 65535")
	}
}
