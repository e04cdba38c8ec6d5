package cli

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/kube"
	"github.com/sluice-gitops/sluice/internal/preview/dryrun"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/store"
)

// clusterComparer connects to the cluster, and makes the render read its variables there.
func clusterComparer(ctx context.Context, checkout *checkoutFlags) (comparer, error) {
	config, cluster, err := kube.Connect()
	if err != nil {
		return nil, err
	}
	if err := checkout.charts.discover(config); err != nil {
		return nil, err
	}
	variables := &clusterVariables{cluster: cluster, cache: map[string]*unstructured.Unstructured{}}
	checkout.cluster = func(kind, namespace, name string) *unstructured.Unstructured {
		return variables.get(ctx, kind, namespace, name)
	}
	return func(s *session) (diff.Comparison, error) {
		if variables.err != nil {
			return diff.Comparison{}, variables.err
		}
		progress := s.console.Progress("comparing with the cluster")
		defer progress.Clear()
		var loadApplied dryrun.RunLoader
		if s.history != nil {
			loadApplied = func(ctx context.Context, kind string, name client.ObjectKey) ([]*provenance.Run, error) {
				return s.history.RunsInCluster(ctx, bus.Key{Cluster: store.LocalCluster, Kind: kind, Namespace: name.Namespace, Name: name.Name})
			}
		}
		return dryrun.Compare(ctx, cluster, s.Records(), loadApplied, progress.Show)
	}, nil
}

// clusterVariables reads the ConfigMaps and Secrets that a render takes variables from, and their owners, each once.
type clusterVariables struct {
	cluster client.Reader
	cache   map[string]*unstructured.Unstructured
	// err is the last error other than NotFound.
	err error
}

// get returns nil if the object is missing or cannot be read.
func (v *clusterVariables) get(ctx context.Context, kind, namespace, name string) *unstructured.Unstructured {
	key := kubeobj.ObjectName(kind, namespace, name)
	if object, cached := v.cache[key]; cached {
		return object
	}
	object := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": kind}}
	if groupVersionKind, isApplier := kube.ApplierKinds()[kind]; isApplier {
		object.SetGroupVersionKind(groupVersionKind)
	}
	err := v.cluster.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object)
	if err != nil {
		object = nil
	}
	if client.IgnoreNotFound(err) != nil {
		v.err = fmt.Errorf("reading variables from %s: %w", key, err)
	}
	v.cache[key] = object
	return object
}
