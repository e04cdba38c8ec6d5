package target

import (
	"context"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// StillTerminating returns the entries whose objects are deleted and still there, or cannot be read.
func StillTerminating(ctx context.Context, reader client.Client, entries []kustomizev1.ResourceRef) (left []kustomizev1.ResourceRef) {
	for _, entry := range entries {
		live, err := Find(ctx, reader, entry)
		lingers := live != nil && !live.GetDeletionTimestamp().IsZero()
		if lingers || err != nil {
			left = append(left, entry)
		}
	}
	return left
}
