package controller

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages"
)

const (
	secretKind    = "Secret"
	configMapKind = "ConfigMap"
)

// credentialsSlot has a hash of the data of each object that a run's stages
// read credentials from, by Kind/name. It is there to make a change start a run.
const credentialsSlot stages.Slot[map[string]string] = "credentials"

// reference names a ConfigMap or Secret in the referrer's namespace.
type reference struct{ kind, name string }

func secrets(references ...*meta.LocalObjectReference) (named []reference) {
	for _, secret := range references {
		if secret != nil {
			named = append(named, reference{secretKind, secret.Name})
		}
	}
	return named
}

func kubeConfig(remote *meta.KubeConfigReference) []reference {
	switch {
	case remote != nil && remote.SecretRef != nil:
		return []reference{{secretKind, remote.SecretRef.Name}}
	case remote != nil && remote.ConfigMapRef != nil:
		return []reference{{configMapKind, remote.ConfigMapRef.Name}}
	}
	return nil
}

// credentialsOf lists what an object's runs read besides variables and values, which are recorded by value.
func credentialsOf(object client.Object) (named []reference) {
	switch object := object.(type) {
	case *api.Kustomization:
		if decryption := object.Spec.Decryption; decryption != nil {
			named = secrets(decryption.SecretRef)
		}
		named = append(named, kubeConfig(object.Spec.KubeConfig)...)
	case *api.HelmRelease:
		named = kubeConfig(object.Spec.KubeConfig)
	case *sourcev1.GitRepository:
		if named = secrets(object.Spec.SecretRef, object.Spec.ProxySecretRef); object.Spec.Verification != nil {
			named = append(named, secrets(&object.Spec.Verification.SecretRef)...)
		}
	case *sourcev1.OCIRepository:
		if named = secrets(object.Spec.SecretRef, object.Spec.CertSecretRef, object.Spec.ProxySecretRef); object.Spec.Verify != nil {
			named = append(named, secrets(object.Spec.Verify.SecretRef)...)
		}
	case *sourcev1.HelmRepository:
		named = secrets(object.Spec.SecretRef, object.Spec.CertSecretRef)
	case *sourcev1.HelmChart:
		if object.Spec.Verify != nil {
			named = secrets(object.Spec.Verify.SecretRef)
		}
	case *sourcev1.Bucket:
		named = secrets(object.Spec.SecretRef, object.Spec.CertSecretRef, object.Spec.ProxySecretRef)
	}
	return named
}

func referencesOf(object client.Object) []reference {
	named := credentialsOf(object)
	if kustomization, ok := object.(*api.Kustomization); ok && kustomization.Spec.PostBuild != nil {
		for _, from := range kustomization.Spec.PostBuild.SubstituteFrom {
			named = append(named, reference{from.Kind, from.Name})
		}
	}
	if release, ok := object.(*api.HelmRelease); ok {
		for _, from := range release.Spec.ValuesFrom {
			named = append(named, reference{from.Kind, from.Name})
		}
	}
	return named
}

// readData returns the data of a Secret or a ConfigMap.
func (a access) readData(ctx context.Context, kind string, name client.ObjectKey) (map[string]string, error) {
	if kind != secretKind {
		var configMap corev1.ConfigMap
		err := a.get(ctx, name, &configMap)
		return configMap.Data, err
	}
	var secret corev1.Secret
	err := a.get(ctx, name, &secret)
	data := make(map[string]string, len(secret.Data))
	for key, value := range secret.Data {
		data[key] = string(value)
	}
	return data, err
}

func metadataOf(kind string) *metav1.PartialObjectMetadata {
	object := &metav1.PartialObjectMetadata{}
	object.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(kind))
	return object
}

// noteCredentials fills [credentialsSlot], with the object's and any others. One that is missing is the stage's to report.
func (a access) noteCredentials(ctx context.Context, object client.Object, inputs *stages.Payloads, others ...reference) error {
	hashes := map[string]string{}
	for _, named := range append(credentialsOf(object), others...) {
		found := &unstructured.Unstructured{}
		found.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(named.kind))
		if err := a.get(ctx, client.ObjectKey{Namespace: object.GetNamespace(), Name: named.name}, found); client.IgnoreNotFound(err) != nil {
			return err
		}
		data, err := json.Marshal(found.Object["data"])
		if err != nil {
			return err
		}
		hashes[named.kind+"/"+named.name] = fmt.Sprintf("%x", sha256.Sum256(data))
	}
	if len(hashes) == 0 {
		return nil
	}
	return credentialsSlot.Put(ctx, inputs, hashes)
}

// watchReferences wakes the objects of referrer's kind when a ConfigMap or Secret that they name changes.
func (a access) watchReferences(ctx context.Context, mgr manager.Manager, control *builder.Builder, referrer client.Object) error {
	kind, err := a.client.GroupVersionKindFor(referrer)
	if err != nil {
		return err
	}
	empty, err := a.client.Scheme().New(kind.GroupVersion().WithKind(kind.Kind + "List"))
	if err != nil {
		return err
	}
	for _, referred := range []string{configMapKind, secretKind} {
		if err := index(ctx, mgr, referrer, referred, func(object client.Object) (keys []client.ObjectKey) {
			for _, named := range slices.DeleteFunc(referencesOf(object), func(named reference) bool { return named.kind != referred }) {
				keys = append(keys, client.ObjectKey{Namespace: object.GetNamespace(), Name: named.name})
			}
			return keys
		}); err != nil {
			return err
		}
		control.WatchesMetadata(metadataOf(referred), handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, object client.Object) []reconcile.Request {
			list, _ := empty.DeepCopyObject().(client.ObjectList)
			return a.indexed(ctx, list, referred, object)
		}))
	}
	return nil
}
