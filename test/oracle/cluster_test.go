package oracle

import (
	"cmp"
	"context"
	"encoding/base64"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// givenVariables names the ConfigMap that holds, for Flux, what Sluice got as --var.
const givenVariables = "--var"

// cluster holds what the runs rendered, and answers Flux's reads of variables.
// What only a real cluster would have reads as empty.
type cluster struct {
	client.Client
	objects map[string]map[string]any
	given   map[string]string
}

func newCluster(runs []*provenance.Run, given map[string]string) cluster {
	c := cluster{objects: map[string]map[string]any{}, given: given}
	for _, run := range runs {
		for _, object := range run.Objects {
			name := kubeobj.ObjectName(object.GetKind(), cmp.Or(object.GetNamespace(), "flux-system"), object.GetName())
			if run.Cluster == "" && c.objects[name] == nil {
				c.objects[name] = object.Object
			}
		}
	}
	return c
}

func (c cluster) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	field := func(kind, name string) map[string]string {
		values, _, _ := unstructured.NestedStringMap(c.objects[kubeobj.ObjectName(kind, key.Namespace, key.Name)], name)
		return values
	}
	switch into := into.(type) {
	case *corev1.ConfigMap:
		if into.Data = field("ConfigMap", "data"); key.Name == givenVariables {
			into.Data = c.given
		}
	case *corev1.Secret:
		into.Data = map[string][]byte{}
		for name, encoded := range field("Secret", "data") {
			into.Data[name], _ = base64.StdEncoding.DecodeString(encoded) // an encrypted one is among the given
		}
		for name, value := range field("Secret", "stringData") {
			into.Data[name] = []byte(value)
		}
	}
	return nil
}

// ignoreRules returns spec.ignore of the run's source.
func (c cluster) ignoreRules(run *provenance.Run) string {
	namespace, _, _ := strings.Cut(run.Name, "/")
	source := run.Spec.Kustomization.SourceRef
	rules, _, _ := unstructured.NestedString(c.objects[kubeobj.ObjectName(source.Kind, cmp.Or(source.Namespace, namespace), source.Name)], "spec", "ignore")
	return rules
}
