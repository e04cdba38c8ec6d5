package install

import (
	"bytes"
	"errors"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/deploy"
	"github.com/sluice-gitops/sluice/stages/kit/schemalock"
)

// The namespaces that the overlays have.
const (
	Namespace     = "sluice-system"
	FluxNamespace = "flux-system"
)

// Installation describes Sluice in one pod: deploy/single, with what a kustomization would add to it.
type Installation struct {
	Image string
	// Args are more arguments of serve.
	Args []string
	// CRDs adds the CRDs.
	CRDs bool
	// FluxSources leaves the sources, their CRDs and their artifacts to Flux.
	FluxSources bool
	// FluxNamespace may download Sluice's artifacts.
	FluxNamespace string
	// FluxPolicy adds the network policy that lets Sluice reach the controllers in that namespace.
	FluxPolicy bool
}

// Export returns the installation as YAML documents, in an order in which they can be applied.
func (i Installation) Export() ([]byte, error) {
	var objects []*unstructured.Unstructured
	var err error
	if i.CRDs {
		objects, err = embeddedCRDs(i.FluxSources)
		if err != nil {
			return nil, err
		}
	}
	workload, err := i.build()
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	for _, object := range append(objects, workload...) {
		if object.GetKind() == "Deployment" {
			err = i.configure(object)
		}
		document, encodeErr := yaml.Marshal(object.Object)
		if err := errors.Join(err, encodeErr); err != nil {
			return nil, err
		}
		out.WriteString("---\n")
		out.Write(document)
	}
	return out.Bytes(), nil
}

// build runs kustomize on a copy of the overlays that names Flux's namespace.
func (i Installation) build() (objects []*unstructured.Unstructured, err error) {
	files := filesys.MakeFsInMemory()
	err = fs.WalkDir(deploy.Overlays, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := deploy.Overlays.ReadFile(path)
		return errors.Join(err, files.WriteFile(path, bytes.ReplaceAll(text, []byte(FluxNamespace), []byte(strconv.Quote(i.FluxNamespace)))))
	})
	if err != nil {
		return nil, err
	}
	defer schemalock.Share()()
	options := krusty.MakeDefaultOptions()
	options.Reorder = krusty.ReorderOptionLegacy
	built, err := krusty.MakeKustomizer(options).Run(files, "single")
	if err != nil {
		return nil, err
	}
	var documents [][]byte
	for _, resource := range built.Resources() {
		documents = append(documents, []byte(resource.MustYaml()))
	}
	if i.FluxPolicy {
		policy, _ := files.ReadFile("base/flux/networkpolicy.yaml") // it was just written
		documents = append(documents, policy)
	}
	objects = make([]*unstructured.Unstructured, len(documents))
	for n, document := range documents {
		err = errors.Join(err, yaml.Unmarshal(document, &objects[n]))
	}
	return objects, err
}

// configure gives the Deployment's one container its image and arguments.
func (i Installation) configure(deployment *unstructured.Unstructured) error {
	path := []string{"spec", "template", "spec", "containers"}
	containers, _, _ := unstructured.NestedSlice(deployment.Object, path...)
	container, _ := containers[0].(map[string]any)
	args, _, _ := unstructured.NestedStringSlice(container, "args")
	if i.FluxSources {
		args = slices.DeleteFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--storage-") })
	}
	container["image"] = i.Image
	return errors.Join(unstructured.SetNestedStringSlice(container, slices.Concat(args, i.Args), "args"), unstructured.SetNestedSlice(deployment.Object, containers, path...))
}
