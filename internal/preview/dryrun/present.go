package dryrun

import (
	"context"
	"encoding/base64"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/internal/provenance"
)

// RunLoader returns the recorded runs of a Kustomization or HelmRelease whose objects may be in the cluster.
type RunLoader func(ctx context.Context, kind string, name client.ObjectKey) ([]*provenance.Run, error)

// owners learns which secrets the cluster's Kustomizations and HelmReleases may have put in their objects.
type owners struct {
	cluster client.Client
	// standing is nil without a log.
	standing RunLoader
	known    map[owner]provenance.ClusterSecrets
	lookedUp map[*provenance.Run][]string
}

type owner struct {
	kind schema.GroupVersionKind
	client.ObjectKey
}

func (o owner) exists() bool { return o.Namespace != "" && o.Name != "" }

// applierOf returns the run's own Kustomization or HelmRelease.
func applierOf(run *provenance.Run) owner {
	namespace, name, _ := strings.Cut(run.Name, "/")
	key := client.ObjectKey{Namespace: namespace, Name: name}
	if run.IsRelease() {
		return owner{helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind), key}
	}
	return owner{kustomizev1.GroupVersion.WithKind(kustomizev1.KustomizationKind), key}
}

// ownersOf goes by the labels, since an object may have moved. One that has changed hands has both kinds of them.
func ownersOf(object map[string]any) (found []owner) {
	labels := (&unstructured.Unstructured{Object: object}).GetLabels()
	for _, kind := range []schema.GroupVersionKind{kustomizev1.GroupVersion.WithKind(kustomizev1.KustomizationKind), helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind)} {
		if labelled := (owner{kind, client.ObjectKey{Namespace: labels[kind.Group+"/namespace"], Name: labels[kind.Group+"/name"]}}); labelled.exists() {
			found = append(found, labelled)
		}
	}
	return found
}

// present returns what is known of the secrets in a live object that is compared with run.
func (o *owners) present(ctx context.Context, run *provenance.Run, live map[string]any) (all provenance.ClusterSecrets, err error) {
	if live == nil {
		return all, nil
	}
	candidates := ownersOf(live)
	if own := applierOf(run); run.IsRelease() && !slices.Contains(candidates, own) {
		candidates = append(candidates, own) // what the helm CLI has installed has no such labels
	}
	for _, candidate := range candidates {
		one, err := o.presentOf(ctx, candidate)
		if err != nil {
			return all, err
		}
		all.Runs, all.Variables, all.Values = append(all.Runs, one.Runs...), append(all.Variables, one.Variables...), append(all.Values, one.Values...)
	}
	found, err := o.secretsLookedUpBy(ctx, run)
	all.Values = append(all.Values, found...)
	return all, err
}

func (o *owners) presentOf(ctx context.Context, first owner) (present provenance.ClusterSecrets, err error) {
	if known, asked := o.known[first]; asked {
		return known, nil
	}
	if o.standing != nil {
		if present.Runs, err = o.standing(ctx, first.kind.Kind, first.ObjectKey); err != nil {
			return present, err
		}
	}
	// A parent can hand its variables down, and the topmost is often its own parent.
	for chain, i := []owner{first}, 0; i < len(chain); i++ {
		live, err := read(ctx, o.cluster, chain[i].kind, chain[i].ObjectKey)
		if ignoreForbidden(err) != nil {
			return present, err
		}
		if live == nil {
			continue
		}
		add := o.addSubstituted
		if chain[i].kind.Kind == helmv2.HelmReleaseKind {
			add = o.addValues
		}
		if err := add(ctx, &present, live); err != nil {
			return present, err
		}
		chain = append(chain, slices.DeleteFunc(ownersOf(live.Object), func(above owner) bool { return slices.Contains(chain, above) })...)
	}
	o.known[first] = present
	return present, nil
}

// addSubstituted adds the values of the Secrets in a Kustomization's substituteFrom.
func (o *owners) addSubstituted(ctx context.Context, present *provenance.ClusterSecrets, live *unstructured.Unstructured) error {
	var kustomization kustomizev1.Kustomization
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &kustomization); err != nil || kustomization.Spec.PostBuild == nil {
		return err
	}
	for _, from := range kustomization.Spec.PostBuild.SubstituteFrom {
		data, err := o.secretData(ctx, from.Kind, client.ObjectKey{Namespace: live.GetNamespace(), Name: from.Name})
		if err != nil {
			return err
		}
		for _, value := range data {
			present.Variables = append(present.Variables, strings.ReplaceAll(value, "\n", "")) // as substitution has it
		}
	}
	return nil
}

// secretData returns nothing for another kind, and for what the caller may not read.
func (o *owners) secretData(ctx context.Context, kind string, name client.ObjectKey) (map[string]string, error) {
	if kind != "Secret" || name.Namespace == "" || strings.Contains(name.Namespace+name.Name, "/") {
		return nil, nil
	}
	secret, err := read(ctx, o.cluster, corev1.SchemeGroupVersion.WithKind(kind), name)
	if secret == nil {
		return nil, ignoreForbidden(err)
	}
	data, _, _ := unstructured.NestedStringMap(secret.Object, "data")
	for key, encoded := range data {
		value, _ := base64.StdEncoding.DecodeString(encoded) // the API server wrote it
		data[key] = string(value)
	}
	return data, nil
}

func ignoreForbidden(err error) error {
	if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}
