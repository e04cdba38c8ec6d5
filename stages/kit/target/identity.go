package target

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
)

const (
	identifyTimeout = 3 * time.Second
	// identifyPause keeps a cluster that does not answer from slowing every run that asks about it.
	identifyPause = time.Minute
)

// landmarkUIDs has the UID of each of the [landmarks] that a user may read, by the landmark's name.
type landmarkUIDs map[string]types.UID

func (u landmarkUIDs) overlap(other landmarkUIDs) bool {
	for name, uid := range u {
		if other[name] == uid {
			return true
		}
	}
	return false
}

// identity is what is known of which cluster a target leads to.
type identity struct {
	uids atomic.Pointer[landmarkUIDs]
	// failedAt is when SameCluster last asked in vain.
	failedAt atomic.Pointer[time.Time]
}

// landmark is an object that lasts as long as its cluster, so that its UID identifies the cluster.
type landmark struct {
	resource schema.GroupVersionResource
	name     string
}

func landmarks() []landmark {
	return []landmark{
		{schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}, metav1.NamespaceSystem},
		// Whoever can harm Sluice by applying or deleting this CRD can also read it.
		{schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}, "kustomizations.kustomize.toolkit.fluxcd.io"},
	}
}

func (r *Resolver) identify(ctx context.Context, t *Target) (landmarkUIDs, error) {
	if t.Local {
		t = r.own // a tenant may read less
	}
	if known := t.identity.uids.Load(); known != nil {
		return *known, nil
	}
	reader, err := metadata.NewForConfigAndClient(t.Config, t.http)
	if err != nil {
		return nil, err
	}
	uids := landmarkUIDs{}
	for _, mark := range landmarks() {
		switch object, err := reader.Resource(mark.resource).Get(ctx, mark.name, metav1.GetOptions{}); {
		case err == nil:
			uids[mark.name] = object.UID
		case !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) && !apierrors.IsUnauthorized(err):
			return nil, fmt.Errorf("identifying the cluster: %w", err)
		}
	}
	if len(uids) > 0 { // else the user may be given the rights later
		t.identity.uids.Store(&uids)
	}
	return uids, nil
}

func (r *Resolver) compare(ctx context.Context, a, b *Target) (same bool, err error) {
	if a.cluster == b.cluster {
		return true, nil
	}
	first, firstErr := r.identify(ctx, a)
	second, secondErr := r.identify(ctx, b)
	return first.overlap(second), errors.Join(firstErr, secondErr)
}

// IsOwn reports whether a target leads to the cluster that Sluice runs in, with or without a kubeconfig.
func (r *Resolver) IsOwn(ctx context.Context, t *Target) (bool, error) {
	return r.compare(ctx, t, r.own)
}

// SameCluster reports whether two targets are known to lead to one cluster, whatever their kubeconfigs
// are called. It returns within seconds, and reports false if the cluster of other does not answer.
func (r *Resolver) SameCluster(ctx context.Context, t, other *Target) bool {
	if failed := other.identity.failedAt.Load(); failed != nil && time.Since(*failed) < identifyPause {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, identifyTimeout)
	defer cancel()
	same, err := r.compare(ctx, t, other)
	if err != nil {
		other.identity.failedAt.Store(new(time.Now()))
	}
	return same
}

// ownClusterID is the [Resolver.ClusterID] of the cluster that Sluice runs in.
const ownClusterID = "local"

// ClusterID names the cluster that a target leads to, whatever its kubeconfig is called.
// It returns within seconds, with "" if the cluster does not answer or the user may read no landmark.
func (r *Resolver) ClusterID(ctx context.Context, t *Target) string {
	if r.SameCluster(ctx, r.own, t) {
		return ownClusterID
	}
	if uids := t.identity.uids.Load(); uids != nil {
		for _, mark := range landmarks() {
			if uid := (*uids)[mark.name]; uid != "" {
				return string(uid)
			}
		}
	}
	return ""
}

// ClusterWithID returns the reference that all kubeconfigs of one [Resolver.ClusterID] have in common.
func ClusterWithID(id string) ClusterRef {
	if id == ownClusterID {
		return ClusterRef{}
	}
	return ClusterRef{Kind: "Cluster", Name: id}
}
