package controller

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
)

// read fills object from the cache if that has the very version which this process
// last read or wrote, and else from the API server. The cache can then lack only what
// another has written just now, as may happen after any read, and a save still refuses that.
func (c *kustomizations) read(ctx context.Context, name client.ObjectKey, object *api.Kustomization) error {
	if version, known := c.versions.Get(name); known && c.client.Get(ctx, name, object) == nil && object.ResourceVersion == version {
		// To withdraw a rollback takes managedFields, which the cache drops. One that is being deleted may be gone.
		if _, asked := object.Annotations[api.RollbackAnnotation]; !asked && object.DeletionTimestamp.IsZero() {
			return nil
		}
	}
	*object = api.Kustomization{}
	return c.live.Get(ctx, name, object)
}

// noteVersion ends a pass. After an error, a write may have landed unseen.
func (c *kustomizations) noteVersion(name client.ObjectKey, object *api.Kustomization, failure error) {
	if failure != nil {
		c.versions.Remove(name)
	} else {
		c.versions.Add(name, object.ResourceVersion)
	}
}
