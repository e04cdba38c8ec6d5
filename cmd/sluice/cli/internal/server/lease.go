package server

import (
	"context"
	"crypto/sha256"
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/kube"
)

// leaderLease returns the Lease of a shard. Controllers with different selectors elect separate leaders.
func leaderLease(shard labels.Selector) *coordinationv1.Lease {
	name := "sluice"
	if !shard.Empty() {
		name += fmt.Sprintf("-%.4x", sha256.Sum256([]byte(shard.String())))
	}
	return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: kube.RuntimeNamespace(), Name: name}}
}

// prepareLease checks that the Lease can be created, and creates its namespace if that is missing.
// Leader election itself would only log such a failure, and retry for ever.
func prepareLease(ctx context.Context, cluster client.Client, lease *coordinationv1.Lease) error {
	err := cluster.Create(ctx, lease.DeepCopy(), client.DryRunAll)
	if apierrors.IsNotFound(err) {
		err = cluster.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: lease.Namespace}})
	}
	if client.IgnoreAlreadyExists(err) != nil {
		return fmt.Errorf("cannot create the leader lease in the namespace %s (set $RUNTIME_NAMESPACE to use another): %w", lease.Namespace, err)
	}
	return nil
}
