package preview

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice-gitops/sluice/internal/controller/rollout"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/resolve"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/store"
)

// catalog holds the rendered objects that a Kustomization can refer to. It
// stands in for the cluster.
type catalog map[objectKey]*provenance.Object

type objectKey struct{ cluster, kind, namespace, name string }

func (k objectKey) String() string { return k.kind + "/" + k.namespace + "/" + k.name }

func (c catalog) add(cluster string, run *provenance.Run) {
	for _, rendered := range run.Rendered() {
		object := rendered.Final
		key := objectKey{cluster, object.GetKind(), cmp.Or(object.GetNamespace(), run.ReleaseNamespace(), fluxNamespace), object.GetName()}
		switch object.GroupVersionKind().Group {
		case "", "source.toolkit.fluxcd.io":
			c.addOnce(key, rendered)
		case rollout.ClusterAPIGroup:
			if key.kind == rollout.ClusterAPIKind {
				c.addOnce(key, rendered)
			}
		case "source.extensions.fluxcd.io":
			for _, artifact := range decodeGenerator(object).Artifacts {
				c.addOnce(objectKey{cluster, externalArtifactKind, key.namespace, artifact.Name}, rendered)
			}
		}
	}
}

func (c catalog) addOnce(key objectKey, object *provenance.Object) {
	if c[key] == nil {
		c[key] = object
	}
}

// findVariables reads substituteFrom from the catalog, and adds Options.Variables.
func (w *walk) findVariables(n *node, known catalog) {
	settings := n.inputs.spec.Kustomization.PostBuild
	var unread, absent []string
	variables, _ := resolve.Variables(settings, func(reference kustomizev1.SubstituteReference) (map[string]stages.Variable, error) {
		data, found := w.readVariables(n, known, objectKey{n.key.Cluster, reference.Kind, n.key.Namespace, reference.Name})
		switch name := reference.Kind + "/" + reference.Name; {
		case found:
			return data, nil
		case reference.Optional:
			absent = append(absent, name)
		default:
			unread = append(unread, name)
		}
		n.guessed = true
		return nil, nil
	})
	variables.Unread, variables.Absent = unread, absent
	for name, value := range w.Variables {
		if settings == nil {
			break
		}
		if _, inline := settings.Substitute[name]; !inline {
			variables.Values[name] = stages.Variable{Value: strings.ReplaceAll(value, "\n", ""), From: "--var"}
		}
	}
	n.inputs.variables = variables
}

// readVariables prefers what the tree renders, and asks the cluster, if there is one, for the rest.
func (w *walk) readVariables(n *node, known catalog, key objectKey) (variables map[string]stages.Variable, found bool) {
	if object := known[key]; object != nil {
		found = true
		variables = variablesOf(object.Final, func(pointer string) stages.Variable {
			return stages.Variable{At: object.Run().RelativeTo(n.inputs.source.name, object.Position(pointer)), Secret: object.IsSecret(pointer)}
		})
	}
	complete := found && !slices.ContainsFunc(slices.Collect(maps.Values(variables)), func(v stages.Variable) bool { return v.Unknown })
	if complete || w.Cluster == nil || key.cluster != store.LocalCluster {
		return variables, found
	}
	live := w.Cluster(key.kind, key.namespace, key.name)
	if live == nil {
		return variables, found
	}
	merged := variablesOf(live, func(string) stages.Variable { return stages.Variable{} })
	for name, variable := range variables {
		if _, has := merged[name]; !has || !variable.Unknown {
			merged[name] = variable
		}
	}
	return merged, true
}

// variablesOf returns the data of a ConfigMap or Secret as the cluster would hold it.
func variablesOf(object *unstructured.Unstructured, about func(pointer string) stages.Variable) map[string]stages.Variable {
	variables := map[string]stages.Variable{}
	for _, field := range []string{"data", "stringData"} {
		data, _ := object.Object[field].(map[string]any)
		for name, written := range data {
			value := fmt.Sprint(written)
			if written == nil {
				value = ""
			}
			unknown := false
			if field == "data" && object.GetKind() == "Secret" && !encrypted(value) {
				decoded, err := base64.StdEncoding.DecodeString(value)
				value, unknown = string(decoded), err != nil
			}
			if unknown || encrypted(value) {
				variables[name] = stages.Variable{Unknown: true}
			} else {
				variable := about(jsondoc.JoinPointer("/"+field, name))
				variable.Value = value
				variables[name] = variable
			}
		}
	}
	return variables
}

func encrypted(value string) bool { return strings.Contains(value, "ENC[AES256_GCM,") }
