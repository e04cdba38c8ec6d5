package drift

import (
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

const (
	ownerLabel          = "kustomize.toolkit.fluxcd.io/name"
	ownerNamespaceLabel = "kustomize.toolkit.fluxcd.io/namespace"
)

func TestOnlyTheLabelledOwnerSeesDrift(t *testing.T) {
	configMap := func(colour string, labels map[string]string) *unstructured.Unstructured {
		object := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "data": map[string]any{"colour": colour}}}
		object.SetLabels(labels)
		return object
	}
	lost := fieldpath.NewSet(fieldpath.MakePathOrDie("data", "colour"))
	for name, test := range map[string]struct {
		labels map[string]string
		want   []string
	}{
		"ours":                     {map[string]string{ownerLabel: "app", ownerNamespaceLabel: "shop"}, []string{"/data/colour"}},
		"moved to another name":    {map[string]string{ownerLabel: "other", ownerNamespaceLabel: "shop"}, nil},
		"moved to another tenant":  {map[string]string{ownerLabel: "app", ownerNamespaceLabel: "other"}, nil},
		"replaced, without labels": {nil, []string{"/metadata/labels/kustomize.toolkit.fluxcd.io~1name"}},
	} {
		t.Run(name, func(t *testing.T) {
			owner := types.NamespacedName{Namespace: "shop", Name: "app"}
			require.Equal(t, test.want, Kustomizations.driftedFields(owner, configMap("blue", nil), configMap("red", test.labels), lost, nil))
		})
	}
}

func TestWhatIsDriftInARelease(t *testing.T) {
	lost := fieldpath.NewSet(fieldpath.MakePathOrDie("data", "colour"))
	configMap := func(colour, label, value string) *unstructured.Unstructured {
		object := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "data": map[string]any{"colour": colour}}}
		object.SetLabels(map[string]string{"helm.toolkit.fluxcd.io/name": "app", "helm.toolkit.fluxcd.io/namespace": "shop", label: value})
		return object
	}
	for name, test := range map[string]struct {
		label, value string
		want         []string
	}{
		"an edit":                         {"team", "shop", []string{"/data/colour"}},
		"a Kustomization's opt-out":       {"kustomize.toolkit.fluxcd.io/reconcile", "disabled", []string{"/data/colour"}},
		"a release's opt-out":             {"helm.toolkit.fluxcd.io/driftDetection", "disabled", nil},
		"rendered by a Kustomization too": {ownerLabel, "other", nil},
	} {
		t.Run(name, func(t *testing.T) {
			owner := types.NamespacedName{Namespace: "shop", Name: "app"}
			require.Equal(t, test.want, HelmReleases.driftedFields(owner, configMap("blue", "team", "shop"), configMap("red", test.label, test.value), lost, nil))
		})
	}
}
