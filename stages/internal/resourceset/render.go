package resourceset

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	k8syaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// Output is what one template has made from all inputs.
type Output struct {
	// Entry is the template's JSON pointer in the ResourceSet.
	Entry   string
	Objects kubeobj.Objects
	// Err is why the template has failed. Only the last output can have it.
	Err error
}

// Render runs spec.resources and then spec.resourcesTemplate. Of two objects with one name, it keeps the first.
func Render(set *stages.ResourceSet) (outputs []Output) {
	var texts []string
	for i, resource := range set.Resources {
		text, _ := yaml.Marshal(resource) // it was decoded from JSON
		texts = append(texts, string(text))
		outputs = append(outputs, Output{Entry: "/spec/resources/" + strconv.Itoa(i)})
	}
	if set.Template != "" {
		texts = append(texts, set.Template)
		outputs = append(outputs, Output{Entry: "/spec/resourcesTemplate"})
	}
	made := map[string]bool{}
	for i, text := range texts {
		objects, err := objectsOf(text, set.Inputs)
		if err != nil {
			outputs[i].Err = err
			return outputs[:i+1]
		}
		for _, object := range objects {
			key := object.GetAPIVersion() + " " + kubeobj.NameOf(object)
			if !made[key] && object.GetAnnotations()[kubeobj.OperatorGroup+"/reconcile"] != "disabled" {
				made[key] = true
				outputs[i].Objects = append(outputs[i].Objects, object)
			}
		}
		ssautils.SetCommonMetadata(outputs[i].Objects, set.Labels, set.Annotations)
	}
	return outputs
}

func objectsOf(text string, inputs []map[string]any) (objects kubeobj.Objects, _ error) {
	outputs, err := execute(text, inputs)
	if err != nil {
		return nil, err
	}
	for i, output := range outputs {
		decoded, err := decode(output)
		if err != nil {
			return nil, fmt.Errorf("with input %d of %d: %w", i+1, len(inputs), err)
		}
		objects = append(objects, decoded...)
	}
	return objects, nil
}

func decode(output []byte) (objects kubeobj.Objects, _ error) {
	documents := k8syaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(output)))
	for {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		object := &unstructured.Unstructured{}
		if err == nil {
			err = k8syaml.Unmarshal(document, &object.Object)
		}
		switch {
		case err != nil:
			return nil, errors.New("its output is not valid YAML; a value may need the function quote")
		case len(object.Object) == 0:
		case !ssautils.IsKubernetesObject(object):
			return nil, errors.New("its output needs an apiVersion, a kind and a name, each a string")
		default:
			objects = append(objects, object)
		}
	}
}
