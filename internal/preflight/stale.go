package preflight

import (
	"context"
	"slices"

	"github.com/fluxcd/cli-utils/pkg/object"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// inventory is what an owner has applied, and its render.
type inventory struct {
	owner   *owner
	run     *provenance.Run
	prunes  bool
	entries []kustomizev1.ResourceRef
}

// renderedKey tells the objects of different clusters apart.
func renderedKey(o *owner, id object.ObjMetadata) string {
	return o.target.Config.Host + " " + id.String()
}

// findStale reports the objects of an inventory that exist, and that nothing renders.
func (c *checker) findStale(ctx context.Context) error {
	for _, applied := range c.inventories {
		for _, entry := range applied.entries {
			id, err := object.ParseObjMetadata(entry.ID)
			if err != nil || !applied.prunes || c.isRendered(applied, id) {
				continue
			}
			item := Item{Level: Change, Object: applied.run.RedactObjectName(kubeobj.NameOfID(id)), Owner: applied.owner.Ref.String()}
			live, err := readLive(ctx, applied.owner.target.Client, id)
			switch {
			case err != nil:
				item.Level = Unchecked
				item.Message = "it is no longer rendered, and could not be read"
			case live == nil || kubeobj.IsKeptFromPrune(live) || c.installation(applied.owner.target.Local).WhyProtected(live) != "":
				continue
			default:
				item.Message = "it is no longer rendered, and would be deleted, or held if the delete guard covers it"
			}
			c.add(item)
		}
	}
	return ctx.Err()
}

// isRendered allows for kustomize, which gives a namespace to a custom resource that has none.
func (c *checker) isRendered(applied inventory, id object.ObjMetadata) bool {
	return c.rendered[renderedKey(applied.owner, id)] || (id.Namespace == "" && slices.ContainsFunc(applied.run.Rendered(), func(o *provenance.Object) bool {
		return o.Final.GetName() == id.Name && o.Final.GroupVersionKind().GroupKind() == id.GroupKind
	}))
}

// readLive returns nil for an object that does not exist.
func readLive(ctx context.Context, cluster client.Client, id object.ObjMetadata) (*unstructured.Unstructured, error) {
	mapping, err := cluster.RESTMapper().RESTMapping(id.GroupKind)
	if apimeta.IsNoMatchError(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(mapping.GroupVersionKind)
	if err := cluster.Get(ctx, client.ObjectKey{Namespace: id.Namespace, Name: id.Name}, live); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return live, nil
}
