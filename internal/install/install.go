// Package install puts Sluice's CRDs in a cluster, and checks the installed ones. Start at [CRDs] and [Check].
package install

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/deploy"
)

const (
	fieldManager = "sluice"

	establishTimeout = time.Minute
	establishPoll    = 50 * time.Millisecond
)

// CRDs applies the CRDs, and returns their names once they are established.
// It upgrades Flux's own CRDs in place, and keeps their objects. With
// fluxSources it leaves the CRDs of the sources to Flux.
func CRDs(ctx context.Context, cluster client.Client, fluxSources bool) ([]string, error) {
	crds, err := embeddedCRDs(fluxSources)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, crd := range crds {
		if err := install(ctx, cluster, crd); err != nil {
			return names, fmt.Errorf("installing the CRD %s: %w", crd.GetName(), err)
		}
		names = append(names, crd.GetName())
	}
	return names, nil
}

func install(ctx context.Context, cluster client.Client, crd *unstructured.Unstructured) error {
	installed, err := readInstalled(ctx, cluster, crd)
	if err == nil && installed.DeletionTimestamp != nil {
		return errors.New("it is being deleted. Run 'sluice serve' until it has gone, which deletes no workload, and then install again")
	}
	if err == nil {
		err = keepOtherVersions(crd, installed)
	}
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	if err := cluster.Apply(ctx, client.ApplyConfigurationFromUnstructured(crd), client.FieldOwner(fieldManager), client.ForceOwnership); err != nil {
		return err
	}
	return awaitEstablished(ctx, cluster, crd)
}

// Check returns an error if a CRD is missing from the cluster, or lacks a field that this build reads
// or writes. It checks the CRD of HelmRelease only if helm is set.
func Check(ctx context.Context, cluster client.Reader, fluxSources, helm bool) error {
	crds, err := embeddedCRDs(fluxSources)
	if err != nil {
		return err
	}
	for _, crd := range crds {
		if crd.GetName() == api.HelmReleaseCRD && !helm {
			continue
		}
		wanted, err := toTypedCRD(crd)
		if err != nil {
			return err
		}
		installed, err := readInstalled(ctx, cluster, crd)
		if apierrors.IsNotFound(err) {
			return fmt.Errorf("the cluster has no CRD %s: run 'sluice install'", crd.GetName())
		}
		if err != nil {
			return fmt.Errorf("reading the CRD %s: %w", crd.GetName(), err)
		}
		if missing := firstMissing(wanted, installed); missing != "" {
			return fmt.Errorf("the cluster's CRD %s lacks %s: run 'sluice install'", crd.GetName(), missing)
		}
	}
	return nil
}

func awaitEstablished(ctx context.Context, cluster client.Reader, crd *unstructured.Unstructured) error {
	return wait.PollUntilContextTimeout(ctx, establishPoll, establishTimeout, true, func(ctx context.Context) (bool, error) {
		installed, err := readInstalled(ctx, cluster, crd)
		if err != nil {
			return false, err
		}
		for _, condition := range installed.Status.Conditions {
			if condition.Type == apiextensionsv1.Established {
				return condition.Status == apiextensionsv1.ConditionTrue, nil
			}
		}
		return false, nil
	})
}

func embeddedCRDs(fluxSources bool) ([]*unstructured.Unstructured, error) {
	paths, err := fs.Glob(deploy.CRDs, "crds/*.yaml")
	if err != nil {
		return nil, err
	}
	crds := make([]*unstructured.Unstructured, len(paths))
	for i, path := range paths {
		crds[i], err = embeddedCRD(path)
		if err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(crds, func(crd *unstructured.Unstructured) bool { return !api.IsServedCRD(crd.GetName(), fluxSources) }), nil
}

func embeddedCRD(path string) (crd *unstructured.Unstructured, err error) {
	text, err := deploy.CRDs.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if err := yaml.Unmarshal(text, &crd); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return crd, nil
}

func readInstalled(ctx context.Context, cluster client.Reader, crd *unstructured.Unstructured) (*apiextensionsv1.CustomResourceDefinition, error) {
	installed := &unstructured.Unstructured{}
	installed.SetGroupVersionKind(crd.GroupVersionKind())
	if err := cluster.Get(ctx, client.ObjectKeyFromObject(crd), installed); err != nil {
		return nil, err
	}
	return toTypedCRD(installed)
}

func toTypedCRD(crd *unstructured.Unstructured) (*apiextensionsv1.CustomResourceDefinition, error) {
	result := &apiextensionsv1.CustomResourceDefinition{}
	return result, runtime.DefaultUnstructuredConverter.FromUnstructured(crd.Object, result)
}
