package secrecy

import (
	"bytes"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// owner is a Kustomization or a HelmRelease, with the fields that tell of its secrets.
type owner struct {
	ownerFields
	object    *unstructured.Unstructured
	inventory []string
}

type ownerFields struct {
	Spec struct {
		Suspend   bool                  `json:"suspend"`
		PostBuild kustomizev1.PostBuild `json:"postBuild"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration int64                         `json:"observedGeneration"`
		Inventory          kustomizev1.ResourceInventory `json:"inventory"`
		Masking            api.Masking                   `json:"masking"`
	} `json:"status"`
}

func parseOwner(object *unstructured.Unstructured) (*owner, error) {
	o := &owner{object: object}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &o.ownerFields); err != nil {
		return nil, err
	}
	o.inventory = kubeobj.InventoryNames(o.Status.Inventory.Entries)
	return o, nil
}

// tellsHolders reports whether status.masking can be trusted. After a move back to Flux it stays, and is not kept up.
func (o *owner) tellsHolders() bool {
	return o.Status.Masking.Complete && !slices.ContainsFunc(o.object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		if entry.FieldsV1 == nil {
			return false
		}
		fields, _ := entry.FieldsV1.MarshalJSON() // it returns the stored bytes
		return bytes.Contains(fields, []byte(`"f:conditions"`)) && !bytes.Contains(fields, []byte(`"f:masking"`))
	})
}

// mayBeHolder is also true of an object that has left the inventory, of which the status says nothing.
func (o *owner) mayBeHolder(name string) bool {
	return !slices.Contains(o.inventory, name) || slices.Contains(o.Status.Masking.Holders, api.NameDigest(name))
}

// mayHaveSecretInputs goes by the spec. A chart can look up any Secret, a build can copy the data of a
// Secret that it renders, and a spec that has yet to be applied says nothing of the last apply.
func (o *owner) mayHaveSecretInputs() bool {
	isBehind := o.Spec.Suspend || o.Status.ObservedGeneration != o.object.GetGeneration()
	rendersSecret := slices.ContainsFunc(o.inventory, func(name string) bool { return strings.HasPrefix(name, "Secret/") })
	readsSecret := slices.ContainsFunc(o.substituteFrom(), func(from kustomizev1.SubstituteReference) bool { return from.Kind == "Secret" })
	return kubeobj.IsHelmRelease(o.object) || kubeobj.Decrypts(o.object) || readsSecret || rendersSecret || isBehind
}

func (o *owner) substituteFrom() []kustomizev1.SubstituteReference {
	return o.Spec.PostBuild.SubstituteFrom
}

// carriesValues reports whether the spec has fields through which a parent's secret reaches the objects.
func (o *owner) carriesValues() bool {
	spec, _ := o.object.Object["spec"].(map[string]any)
	return len(o.Spec.PostBuild.Substitute) > 0 || spec["patches"] != nil || spec["images"] != nil || spec["commonMetadata"] != nil
}
