package replay

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	k8syaml "k8s.io/apimachinery/pkg/util/yaml"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/validate"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// ReadKustomization returns the spec of object from a YAML or JSON file. The Kustomization may
// stand alone, in a List, or among other documents.
func ReadKustomization(content []byte, object bus.Key) (api.KustomizationSpec, error) {
	all, err := kustomizationsIn(content)
	if err != nil {
		return api.KustomizationSpec{}, err
	}
	var names []string
	var found []*unstructured.Unstructured
	for _, candidate := range all {
		names = append(names, kubeobj.NameOf(candidate))
		// In Git, the namespace is often set by a parent kustomization.
		if candidate.GetName() == object.Name && cmp.Or(candidate.GetNamespace(), object.Namespace) == object.Namespace {
			found = append(found, candidate)
		}
	}
	switch {
	case len(all) == 0:
		return api.KustomizationSpec{}, fmt.Errorf("the file has no Kustomization of the group %s", kustomizev1.GroupVersion.Group)
	case len(found) == 0:
		return api.KustomizationSpec{}, fmt.Errorf("the run is of %s, and the file has only %s", object, strings.Join(names, ", "))
	case len(found) > 1:
		return api.KustomizationSpec{}, fmt.Errorf("the file has %s %d times", object, len(found))
	}
	return specOf(found[0])
}

func kustomizationsIn(content []byte) (found []*unstructured.Unstructured, err error) {
	text, err := filetree.Text(content)
	if err != nil {
		return nil, err
	}
	keep := func(document any) {
		if fields, ok := document.(map[string]any); ok && kubeobj.IsFluxKustomization(&unstructured.Unstructured{Object: fields}) {
			found = append(found, &unstructured.Unstructured{Object: fields})
		}
	}
	documents := k8syaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text)))
	for number := 1; ; number++ {
		encoded, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return found, nil
		}
		var document map[string]any
		if err == nil {
			err = yaml.Unmarshal(encoded, &document)
		}
		if err != nil {
			return nil, fmt.Errorf("document %d: %w", number, err)
		}
		keep(document)
		items, _ := document["items"].([]any)
		for _, item := range items {
			keep(item)
		}
	}
}

// specOf refuses an unknown field, since a misspelt fix would seem to change nothing.
func specOf(object *unstructured.Unstructured) (spec api.KustomizationSpec, err error) {
	encoded, err := json.Marshal(object.Object["spec"])
	if err != nil {
		return spec, err
	}
	unknown, err := strictjson.UnmarshalStrict(encoded, &spec)
	if err := cmp.Or(err, errors.Join(unknown...)); err != nil {
		return spec, fmt.Errorf("spec: %w", err)
	}
	return spec, validate.KustomizationSchema(&spec)
}
