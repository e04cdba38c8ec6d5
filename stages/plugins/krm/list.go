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
		if output, err = yaml.YAMLToJSON(output); err != nil {
			return response, fmt.Errorf("its output is no YAML: %w", err)
		}
	}
	var list resourceList
	if err := json.Unmarshal(output, &list); err != nil {
		return response, fmt.Errorf("its output is no ResourceList: %w", err)
	}
	if list.Kind != listKind {
		return response, errors.New("its output is no ResourceList")
	}
	response.Objects = append(kubeobj.Objects{}, list.Items...)
	dropBookkeeping(response.Objects, request.Objects)
	for _, one := range list.Results {
		finding := plugin.Finding{Message: one.Message, Note: one.Severity == "info", Field: pointerOf(one.Field.Path)}
		if about := one.ResourceRef; about != nil {
			finding.Object = kubeobj.ObjectName(about.Kind, about.Namespace, about.Name)
		}
		response.Findings = append(response.Findings, finding)
		if one.Severity != "info" && one.Severity != "warning" && response.Refusal == "" {
			response.Refusal = strings.TrimPrefix(finding.Object+": ", ": ") + one.Message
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

// bookkeeping matches the annotations by which function libraries place an object in a file.
var bookkeeping = regexp.MustCompile(`^(internal\.config\.kubernetes\.io/.*|config\.kubernetes\.io/(index|path)|config\.k8s\.io/id)$`)

// dropBookkeeping leaves an object those that it came with.
func dropBookkeeping(objects, given kubeobj.Objects) {
	had := map[string]map[string]any{}
	for _, object := range given {
		had[kubeobj.NameOf(object)] = annotationsOf(object)
	}
	for _, object := range objects {
		before, annotations := had[kubeobj.NameOf(object)], annotationsOf(object)
		maps.DeleteFunc(annotations, func(key string, _ any) bool { return before[key] == nil && bookkeeping.MatchString(key) })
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
