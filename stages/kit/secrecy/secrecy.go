// Package secrecy tells whether an object in a cluster may hold a secret that a Kustomization or a HelmRelease put
// there. It needs no log, and says yes when in doubt. Start at [Judge.MayHoldSecrets].
package secrecy

import (
	"context"
	"fmt"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// LiveManagerPrefix starts the name of the field manager of a Kustomization's live patches.
const LiveManagerPrefix = "sluice-live/"

// IsLivePatched reports whether a live patch has written to an object, other than under the manager except.
func IsLivePatched(object metav1.Object, except string) bool {
	return slices.ContainsFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return strings.HasPrefix(entry.Manager, LiveManagerPrefix) && entry.Manager != except
	})
}

// Judge reads each owner once. It is not safe for concurrent use.
type Judge struct {
	cluster client.Reader
	owners  map[reference]*owner
}

type reference struct {
	kind schema.GroupVersionKind
	client.ObjectKey
}

// NewJudge takes a reader of the cluster that has the Kustomizations and HelmReleases.
func NewJudge(cluster client.Reader) *Judge {
	return &Judge{cluster: cluster, owners: map[reference]*owner{}}
}

// MayHoldSecrets reports whether an owner in the object's labels may have put a secret in it, other than as a Secret's data.
func (j *Judge) MayHoldSecrets(ctx context.Context, object *unstructured.Unstructured) (bool, error) {
	return j.judge(ctx, object, map[reference]bool{})
}

// judge skips the owners in visited, since a Kustomization often renders itself or its own variables.
func (j *Judge) judge(ctx context.Context, object *unstructured.Unstructured, visited map[reference]bool) (bool, error) {
	labels := object.GetLabels()
	for _, kind := range []schema.GroupVersionKind{
		kustomizev1.GroupVersion.WithKind(kustomizev1.KustomizationKind), helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind),
	} {
		name := reference{kind, client.ObjectKey{Namespace: labels[kind.Group+"/namespace"], Name: labels[kind.Group+"/name"]}}
		if name.Namespace == "" || name.Name == "" || visited[name] {
			continue
		}
		if mayHold, err := j.judgeBy(ctx, name, object, visited); mayHold || err != nil {
			return true, err
		}
	}
	return false, nil
}

func (j *Judge) judgeBy(ctx context.Context, name reference, object *unstructured.Unstructured, visited map[reference]bool) (bool, error) {
	applier, err := j.readOwner(ctx, name)
	switch {
	case applier == nil:
		return true, err
	case applier.tellsHolders():
		return applier.mayBeHolder(kubeobj.NameOf(object)), nil
	case applier.mayHaveSecretInputs():
		return true, nil
	}
	visited[name] = true
	for _, from := range applier.substituteFrom() {
		configMap, err := j.read(ctx, reference{corev1.SchemeGroupVersion.WithKind(from.Kind), client.ObjectKey{Namespace: name.Namespace, Name: from.Name}})
		if configMap == nil {
			return true, err
		}
		if mayHold, err := j.judge(ctx, configMap, visited); mayHold || err != nil {
			return true, err
		}
	}
	if !applier.carriesValues() {
		return false, nil
	}
	return j.judge(ctx, applier.object, visited)
}

// readOwner returns nil for an owner that is missing or may not be read.
func (j *Judge) readOwner(ctx context.Context, name reference) (*owner, error) {
	if known, asked := j.owners[name]; asked {
		return known, nil
	}
	object, err := j.read(ctx, name)
	var applier *owner
	if object != nil {
		applier, err = parseOwner(object)
	}
	if err == nil {
		j.owners[name] = applier
	}
	return applier, err
}

// read returns nil for an object that is missing or may not be read.
func (j *Judge) read(ctx context.Context, name reference) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(name.kind)
	switch err := j.cluster.Get(ctx, name.ObjectKey, object); {
	case apierrors.IsNotFound(err), apierrors.IsForbidden(err), apimeta.IsNoMatchError(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("reading %s: %w", kubeobj.ObjectName(name.kind.Kind, name.Namespace, name.Name), err)
	}
	return object, nil
}
