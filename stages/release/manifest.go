package release

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/object"
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ssautil "github.com/fluxcd/pkg/ssa/utils"
	"helm.sh/helm/v4/pkg/release/common"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/kyaml/kio"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// templateAnnotation is how Helm tracks an object's template through a post-renderer. Helm removes it afterwards.
const templateAnnotation = "postrenderer.helm.sh/postrender-filename"

// manifest is a run's objects. As Helm's post-renderer, it replaces what Helm has templated with these objects.
type manifest []stages.ChartObject

// Run implements Helm's PostRenderer.
func (m manifest) Run(*bytes.Buffer) (*bytes.Buffer, error) {
	var documents []*kyaml.RNode
	for _, object := range m {
		if object.CRD {
			continue
		}
		document, err := documentOf(object)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", kubeobj.NameOf(object.Unstructured), err)
		}
		documents = append(documents, document)
	}
	text, err := kio.StringAll(documents)
	return bytes.NewBufferString(text), err
}

func documentOf(object stages.ChartObject) (*kyaml.RNode, error) {
	text, err := yaml.Marshal(object.Object)
	if err != nil {
		return nil, err
	}
	document, err := kyaml.Parse(string(text))
	if err != nil {
		return nil, err
	}
	last := document.YNode()
	for len(last.Content) > 0 {
		last = last.Content[len(last.Content)-1]
	}
	if strings.TrimSpace(last.Value) != last.Value {
		last.Style = kyaml.DoubleQuotedStyle // Helm trims each document, and would trim a block with it
	}
	if object.Template != "" {
		err = document.PipeE(kyaml.SetAnnotation(templateAnnotation, object.Template))
	}
	return document, err
}

// readObjects parses a manifest of Helm's. It leaves out a parser's error, which could quote a Secret.
func readObjects(text string) (kubeobj.Objects, error) {
	objects, err := ssautil.ReadObjects(strings.NewReader(text))
	if err != nil {
		return nil, errUnreadable
	}
	return objects, nil
}

var errUnreadable = errors.New("the manifest in Helm's record is not valid YAML")

// objectsOf returns what a revision keeps in the cluster, with namespaces as the API server has them.
func (r *reconciliation) objectsOf(stored *revision) (kept kubeobj.Objects, err error) {
	objects, err := readObjects(stored.Manifest)
	for _, object := range objects {
		switch namespaced, err := r.cluster.client.IsObjectNamespaced(object); {
		case apimeta.IsNoMatchError(err): // its CRD is gone, and so is the object
		case err != nil:
			return nil, err
		case !namespaced:
			object.SetNamespace("")
		case object.GetNamespace() == "":
			object.SetNamespace(stored.Namespace)
		}
		if !r.installation.Replaces(object) {
			kept = append(kept, object)
		}
	}
	return kept, err
}

// updateInventory lists the newest revision's objects, and those of the chart's CRDs that exist.
func (r *reconciliation) updateInventory(ctx context.Context) error {
	last := r.store.last()
	r.status.Inventory = nil
	if last == nil || last.is(common.StatusUninstalled) {
		return nil
	}
	objects, err := r.objectsOf(last)
	if err != nil {
		return err
	}
	recorded, err := stages.ReadChartObjects(ctx, r.job.Payloads)
	if err != nil {
		return err
	}
	for _, crd := range r.crdsOf(recorded) {
		if version, _ := r.cluster.versionOf(ctx, crd); version != "" { // the release's user need not be able to read them
			objects = append(objects, crd)
		}
	}
	r.status.Inventory = &helmv2.ResourceInventory{Entries: []helmv2.ResourceRef{}}
	for _, entry := range kubeobj.MergeInventories(objects.Inventory()) {
		r.status.Inventory.Entries = append(r.status.Inventory.Entries, helmv2.ResourceRef(entry))
	}
	return nil
}

func inventoryOf(status *helmv2.HelmReleaseStatus) []kustomizev1.ResourceRef {
	entries := []kustomizev1.ResourceRef{}
	if status.Inventory != nil {
		for _, entry := range status.Inventory.Entries {
			entries = append(entries, kustomizev1.ResourceRef(entry))
		}
	}
	return entries
}

// idOf names an object whatever its version, and whether or not its template gives it the release's namespace.
func idOf(o *unstructured.Unstructured, namespace string) object.ObjMetadata {
	id := object.UnstructuredToObjMetadata(o)
	if id.Namespace == namespace {
		id.Namespace = ""
	}
	return id
}
