package preview

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice-gitops/sluice/internal/resolve"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/store"
)

// findVariables reads substituteFrom from the catalog, and adds Options.Variables.
func (w *walk) findVariables(n *node, known catalog) {
	settings := n.inputs.spec.Kustomization.PostBuild
	var unread, absent []string
	variables, _ := resolve.Variables(settings, func(reference kustomizev1.SubstituteReference) (map[string]stages.Variable, error) {
		key := objectKey{n.key.Cluster, reference.Kind, n.key.Namespace, reference.Name}
		data, found := w.readVariables(n, known, key)
		switch name := reference.Kind + "/" + reference.Name; {
		case found:
			return data, nil
		case slices.Contains(w.NoMoreKeys, key.String()):
			settings.SubstituteStrategy = kustomizev1.SubstituteStrategyAlways // in the cluster it has a key, so Flux substitutes
		case reference.Optional:
			absent = append(absent, name)
		default:
			unread = append(unread, name)
		}
		n.lacks = append(n.lacks, reference.Kind)
		return nil, nil
	})
	variables.Unread = unread
	variables.Absent = absent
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
	if object := known.data(key); object != nil {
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
	mayBeDecrypted := w.ownerDecrypts(live)
	merged := variablesOf(live, func(string) stages.Variable { return stages.Variable{Secret: mayBeDecrypted} })
	for name, variable := range variables {
		if decrypted, has := merged[name]; has && variable.Unknown {
			variable = stages.Variable{Value: decrypted.Value, Secret: true}
		}
		merged[name] = variable
	}
	return merged, true
}

// ownerDecrypts reports whether the Kustomization that applied an object in the cluster has spec.decryption.
func (w *walk) ownerDecrypts(live *unstructured.Unstructured) bool {
	parent, found := kubeobj.ParentOf(live)
	if !found || live.GetKind() != "ConfigMap" {
		return false
	}
	owner := w.Cluster(kustomizev1.KustomizationKind, parent.Namespace, parent.Name)
	return owner != nil && kubeobj.Decrypts(owner)
}

// variablesOf returns the data of a ConfigMap or Secret as the cluster would hold it.
// about supplies the position and secrecy of each value.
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
			if field == "data" && object.GetKind() == "Secret" && !isEncrypted(value) {
				decoded, err := base64.StdEncoding.DecodeString(value)
				value = string(decoded)
				unknown = err != nil
			}
			if unknown || isEncrypted(value) {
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

func isEncrypted(value string) bool { return strings.Contains(value, "ENC[AES256_GCM,") }
