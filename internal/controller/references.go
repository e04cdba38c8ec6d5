package controller

import (
	"context"

	"github.com/fluxcd/pkg/apis/meta"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// The kinds of [Reference], beside [sourcespec.ServiceAccountKind].
const (
	SecretKind    = sourcespec.SecretKind
	ConfigMapKind = "ConfigMap"
)

// Reference names an object in the referrer's namespace.
type Reference struct{ Kind, Name string }

// KubeConfigReferences returns the object that a spec.kubeConfig names, if it names one.
func KubeConfigReferences(kubeConfig *meta.KubeConfigReference) []Reference {
	cluster := target.ClusterOf("", kubeConfig)
	if cluster.IsLocal() {
		return nil
	}
	return []Reference{{Kind: cluster.Kind, Name: cluster.Name}}
}

// MetadataOf returns an empty object for watching only the metadata of a core kind.
func MetadataOf(kind string) *metav1.PartialObjectMetadata {
	object := &metav1.PartialObjectMetadata{}
	object.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(kind))
	return object
}

// IndexReferences indexes the objects of referrer's kind by the objects of a core kind that they name.
// The index has that kind's name. It returns the function that finds the referrers of such an object.
func (e *Env) IndexReferences(ctx context.Context, mgr manager.Manager, referrer client.Object, kind string, references func(client.Object) []Reference) (handler.MapFunc, error) {
	return e.Index(ctx, mgr, referrer, kind, func(object client.Object) (keys []client.ObjectKey) {
		for _, reference := range references(object) {
			if reference.Kind == kind {
				keys = append(keys, client.ObjectKey{Namespace: object.GetNamespace(), Name: reference.Name})
			}
		}
		return keys
	})
}

// WatchReferences reconciles an object of referrer's kind when a ConfigMap or Secret that it names changes.
func (e *Env) WatchReferences(ctx context.Context, mgr manager.Manager, control *builder.Builder, referrer client.Object, references func(client.Object) []Reference) error {
	for _, kind := range []string{ConfigMapKind, SecretKind} {
		referrers, err := e.IndexReferences(ctx, mgr, referrer, kind, references)
		if err != nil {
			return err
		}
		control.WatchesMetadata(MetadataOf(kind), handler.EnqueueRequestsFromMapFunc(referrers))
	}
	return nil
}
