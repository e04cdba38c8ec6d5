package krm

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/api/plugin"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

const listKind = "ResourceList"

type resourceList struct {
	APIVersion     string          `json:"apiVersion"`
	Kind           string          `json:"kind"`
	FunctionConfig json.RawMessage `json:"functionConfig,omitempty"`
	Items          kubeobj.Objects `json:"items"`
	Results        []result        `json:"results,omitempty"`
}

type result struct {
	Message     string `json:"message"`
	Severity    string `json:"severity"`
	ResourceRef *struct {
		Kind      string `json:"kind"`
		Namespace string `json:"namespace"`
		Name      string `json:"name"`
	} `json:"resourceRef"`
	Field struct {
		Path string `json:"path"`
	} `json:"field"`
}

func newResourceList(request plugin.Request) resourceList {
	return resourceList{APIVersion: "config.kubernetes.io/v1", Kind: listKind, FunctionConfig: request.Config, Items: request.Objects}
}

func readResponse(output []byte, request plugin.Request) (response plugin.Response, err error) {
	if !json.Valid(output) { // the YAML library refuses some of JSON's escapes
		output, err = yaml.YAMLToJSON(output)
		if err != nil {
			return response, fmt.Errorf("its output is not valid YAML: %w", err)
		}
	}
	var list resourceList
	if err := json.Unmarshal(output, &list); err != nil {
		return response, fmt.Errorf("its output is not a ResourceList: %w", err)
	}
	if list.Kind != listKind {
		return response, errors.New("its output is not a ResourceList")
	}
	response.Objects = append(kubeobj.Objects{}, list.Items...)
	dropFileAnnotations(response.Objects, request.Objects)
	for _, entry := range list.Results {
		finding := plugin.Finding{Message: entry.Message, Note: entry.Severity == "info", Field: pointerOf(entry.Field.Path)}
		if ref := entry.ResourceRef; ref != nil {
			finding.Object = kubeobj.ObjectName(ref.Kind, ref.Namespace, ref.Name)
		}
		response.Findings = append(response.Findings, finding)
		if entry.Severity != "info" && entry.Severity != "warning" && response.Refusal == "" {
			response.Refusal = strings.TrimPrefix(finding.Object+": ", ": ") + entry.Message
		}
	}
	return response, nil
}

// pathKey is one key of spec.containers[0].image or metadata.labels[example.com/team].
var pathKey = regexp.MustCompile(`\[([^\]]*)\]|([^.\[]+)`)

func pointerOf(path string) (pointer string) {
	for _, key := range pathKey.FindAllStringSubmatch(path, -1) {
		pointer = jsondoc.JoinPointer(pointer, key[1]+key[2])
	}
	return pointer
}

// fileAnnotation matches the annotations by which function libraries place an object in a file.
var fileAnnotation = regexp.MustCompile(`^(internal\.config\.kubernetes\.io/.*|config\.kubernetes\.io/(index|path)|config\.k8s\.io/id)$`)

// dropFileAnnotations removes those annotations, unless the object had them before the function ran.
func dropFileAnnotations(objects, given kubeobj.Objects) {
	had := map[string]map[string]any{}
	for _, object := range given {
		had[kubeobj.NameOf(object)] = annotationsOf(object)
	}
	for _, object := range objects {
		before := had[kubeobj.NameOf(object)]
		annotations := annotationsOf(object)
		maps.DeleteFunc(annotations, func(key string, _ any) bool { return before[key] == nil && fileAnnotation.MatchString(key) })
		if annotations != nil && len(annotations) == 0 && before == nil {
			unstructured.RemoveNestedField(object.Object, "metadata", "annotations")
		}
	}
}

func annotationsOf(object *unstructured.Unstructured) map[string]any {
	written, _, _ := unstructured.NestedFieldNoCopy(object.Object, "metadata", "annotations")
	annotations, _ := written.(map[string]any)
	return annotations
}
