package reconciler

import (
	"context"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// configMapData is the data of a render's ConfigMaps, with each value's secrecy.
type configMapData map[client.ObjectKey]map[string]stages.Variable

// ReadData returns the data of a Secret or a ConfigMap. It marks the values of a ConfigMap that are
// secret in the render which the ConfigMap comes from.
func ReadData(ctx context.Context, env *controller.Env, namespace string, reference controller.Reference) (map[string]stages.Variable, error) {
	name := client.ObjectKey{Namespace: namespace, Name: reference.Name}
	data := map[string]stages.Variable{}
	if reference.Kind == controller.SecretKind {
		var secret corev1.Secret
		err := env.GetLive(ctx, name, &secret)
		for key, value := range secret.Data {
			data[key] = stages.Variable{Value: string(value)}
		}
		return data, err
	}
	var configMap corev1.ConfigMap
	if err := env.GetLive(ctx, name, &configMap); err != nil {
		return data, err
	}
	rendered, decrypts, err := renderedData(ctx, env, &configMap)
	for key, value := range configMap.Data {
		data[key] = stages.Variable{Value: value, Secret: isSecretValue(rendered, key, value, decrypts)}
	}
	return data, err
}

// isSecretValue judges a value in the cluster by the last render of its ConfigMap. A value that the
// render lacks is from another render, in which it may have been decrypted.
func isSecretValue(rendered map[string]stages.Variable, key, value string, ownerDecrypts bool) bool {
	recorded, found := rendered[key]
	isRecorded := found && recorded.Value == value
	mayBeDecrypted := ownerDecrypts && !isRecorded
	return recorded.Secret || mayBeDecrypted
}

// renderedData returns a ConfigMap's data in the last render of its Kustomization, and whether that Kustomization decrypts.
func renderedData(ctx context.Context, env *controller.Env, configMap *corev1.ConfigMap) (_ map[string]stages.Variable, decrypts bool, err error) {
	defer controller.RecoverAsError(ctx, &err)
	parent, found := kubeobj.ParentOf(configMap)
	if !found {
		return nil, false, nil
	}
	var owner api.Kustomization
	if err := env.Client.Get(ctx, parent, &owner); err != nil {
		return nil, false, client.IgnoreNotFound(err)
	}
	decrypts = owner.Spec.Decryption != nil
	if !decrypts && owner.Spec.PostBuild == nil {
		return nil, false, nil // this saves reading the record
	}
	all, err := lastConfigMaps(ctx, env, parent)
	return all[client.ObjectKeyFromObject(configMap)], decrypts, err
}

func lastConfigMaps(ctx context.Context, env *controller.Env, owner client.ObjectKey) (configMapData, error) {
	entry, err := LastRender(ctx, env, controller.Ref{Kind: kustomizev1.KustomizationKind, ObjectKey: owner})
	if err != nil {
		return nil, err
	}
	cached, _ := env.RenderedData.Get(entry.Digest)
	if all, known := cached.(configMapData); known {
		return all, nil
	}
	run, err := LoadRecord(ctx, env, owner, entry)
	if err != nil {
		return nil, err
	}
	all := configMapData{}
	for _, object := range run.Rendered() {
		if object.Final.GetKind() != controller.ConfigMapKind {
			continue
		}
		values, _, _ := unstructured.NestedStringMap(object.Final.Object, "data") // the cluster refuses other data
		data := map[string]stages.Variable{}
		for key, value := range values {
			data[key] = stages.Variable{Value: value, Secret: object.IsSecret(jsondoc.JoinPointer("/data", key))}
		}
		all[client.ObjectKeyFromObject(object.Final)] = data
	}
	env.RenderedData.Add(entry.Digest, all)
	return all, nil
}
