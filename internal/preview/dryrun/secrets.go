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
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/secrecy"
)

const secretKind = "Secret"

// RunLoader returns the recorded runs of a Kustomization or HelmRelease whose objects may be in the cluster.
type RunLoader func(ctx context.Context, kind string, name client.ObjectKey) ([]*provenance.Run, error)

// secretFinder learns which secrets the cluster's Kustomizations and HelmReleases may have put in their objects.
type secretFinder struct {
	cluster client.Client
	// loadRuns is nil without a log.
	loadRuns RunLoader
	judge    *secrecy.Judge
	known    map[owner]provenance.ClusterSecrets
	lookedUp map[*provenance.Run]provenance.ClusterSecrets
}

// secretsIn returns what is known of the secrets in a live object that is compared with run.
func (f *secretFinder) secretsIn(ctx context.Context, run *provenance.Run, live *unstructured.Unstructured) (all provenance.ClusterSecrets, err error) {
	if live == nil {
		return all, nil
	}
	mayHold, err := f.judge.MayHoldSecrets(ctx, live)
	if err != nil {
		return all, err
	}
	candidates := ownersOf(live.Object)
	if own := applierOf(run); run.IsRelease() && !slices.Contains(candidates, own) {
		candidates = append(candidates, own) // objects that the helm CLI installed have no owner labels
		mayHold = true
	}
	for _, candidate := range candidates {
		one, err := f.secretsOf(ctx, candidate)
		if err != nil {
			return all, err
		}
		all.Runs = append(all.Runs, one.Runs...)
		all.Variables = append(all.Variables, one.Variables...)
		all.Values = append(all.Values, one.Values...)
	}
	found, err := f.secretsLookedUpBy(ctx, run)
	all.Values = append(all.Values, found.Values...)
	unrecorded := mayHold && len(all.Runs) == 0
	all.Unknown = unrecorded || secrecy.IsLivePatched(live, "")
	return all, err
}

// secretsOf returns the secrets of an owner and of its ancestors.
func (f *secretFinder) secretsOf(ctx context.Context, first owner) (secrets provenance.ClusterSecrets, err error) {
	if known, asked := f.known[first]; asked {
		return known, nil
	}
	if f.loadRuns != nil {
		secrets.Runs, err = f.loadRuns(ctx, first.kind.Kind, first.ObjectKey)
		if err != nil {
			return secrets, err
		}
	}
	// A parent can hand its variables down, and the topmost is often its own parent.
	chain := []owner{first}
	for i := 0; i < len(chain); i++ { //nolint:intrange // the loop adds to chain
		live, err := read(ctx, f.cluster, chain[i].kind, chain[i].ObjectKey)
		if ignoreForbidden(err) != nil {
			return secrets, err
		}
		if live == nil {
			continue
		}
		add := f.addSubstituted
		if chain[i].kind.Kind == helmv2.HelmReleaseKind {
			add = f.addValues
		}
		if err := add(ctx, &secrets, live); err != nil {
			return secrets, err
		}
		chain = append(chain, slices.DeleteFunc(ownersOf(live.Object), func(above owner) bool { return slices.Contains(chain, above) })...)
	}
	f.known[first] = secrets
	return secrets, nil
}

// addSubstituted adds the values of the Secrets in a Kustomization's substituteFrom.
func (f *secretFinder) addSubstituted(ctx context.Context, secrets *provenance.ClusterSecrets, live *unstructured.Unstructured) error {
	var kustomization kustomizev1.Kustomization
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &kustomization); err != nil || kustomization.Spec.PostBuild == nil {
		return err
	}
	for _, from := range kustomization.Spec.PostBuild.SubstituteFrom {
		data, err := f.secretData(ctx, from.Kind, client.ObjectKey{Namespace: live.GetNamespace(), Name: from.Name})
		if err != nil {
			return err
		}
		for _, value := range data {
			value = strings.ReplaceAll(value, "\n", "") // substitution drops line breaks
			if from.Kind == secretKind {
				secrets.Variables = append(secrets.Variables, value)
			} else { // it may be a plain "1", which must not mask every other 1
				secrets.Values = append(secrets.Values, value)
			}
		}
	}
	return nil
}

// secretData returns the data of a Secret, or of a ConfigMap that may have been decrypted.
// It returns no data if reading is forbidden.
func (f *secretFinder) secretData(ctx context.Context, kind string, name client.ObjectKey) (data map[string]string, err error) {
	if name.Namespace == "" || strings.Contains(name.Namespace+name.Name, "/") {
		return nil, nil
	}
	object, err := read(ctx, f.cluster, corev1.SchemeGroupVersion.WithKind(kind), name)
	if object == nil {
		return nil, ignoreForbidden(err)
	}
	data, _, _ = unstructured.NestedStringMap(object.Object, "data")
	if kind == secretKind {
		for key, encoded := range data {
			value, _ := base64.StdEncoding.DecodeString(encoded) // the API server wrote it
			data[key] = string(value)
		}
	} else if decrypted, err := f.mayBeDecrypted(ctx, object); !decrypted {
		return nil, err
	}
	return data, nil
}

// mayBeDecrypted reports whether an object's Kustomization has spec.decryption, or may not be read.
func (f *secretFinder) mayBeDecrypted(ctx context.Context, object *unstructured.Unstructured) (bool, error) {
	parent, found := kubeobj.ParentOf(object)
	if !found {
		return false, nil
	}
	owner, err := read(ctx, f.cluster, kustomizev1.GroupVersion.WithKind(kustomizev1.KustomizationKind), parent)
	if owner == nil {
		return apierrors.IsForbidden(err), ignoreForbidden(err)
	}
	return kubeobj.Decrypts(owner), nil
}

func ignoreForbidden(err error) error {
	if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}
