package release

import (
	"context"
	"fmt"
	"slices"

	"github.com/fluxcd/cli-utils/pkg/object"
	"helm.sh/helm/v4/pkg/kube"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"

	"github.com/sluice-gitops/sluice/stages/kit/holdmark"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// updateMarks gives the held objects the annotation that makes an upgrade keep them, and takes it from all others.
// A held upgrade is still in the spec, so helm-controller would carry it out.
func (r *reconciliation) updateMarks(ctx context.Context, held []string) error {
	for _, id := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.marked, held)))) {
		parsed, err := object.ParseObjMetadata(id)
		if err != nil {
			continue // someone has edited the status
		}
		err = r.cluster.setMark(ctx, parsed, slices.Contains(held, id))
		isGone := apierrors.IsNotFound(err) || apimeta.IsNoMatchError(err)
		// A tenant who may not patch an object can still have it held or deleted by Sluice.
		if err != nil && !isGone && !apierrors.IsForbidden(err) {
			return fmt.Errorf("marking %s: %w", kubeobj.ObjectName(parsed.GroupKind.Kind, parsed.Namespace, parsed.Name), err)
		}
	}
	r.marked = held
	return nil
}

func (c *connection) setMark(ctx context.Context, id object.ObjMetadata, held bool) error {
	live, err := c.read(ctx, id)
	if err != nil {
		return err
	}
	switch {
	case held && !isKept(live):
		return holdmark.Set(ctx, c.client, live, kube.ResourcePolicyAnno, kube.KeepPolicy)
	case !held && holdmark.IsSet(live):
		return holdmark.Remove(ctx, c.client, live)
	}
	return nil
}
