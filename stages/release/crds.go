package release

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// establishTimeout is Helm's for a CRD.
const establishTimeout = time.Minute

// crdPolicy defaults to Create, also for an upgrade. helm-controller does the same, though its manual says Skip.
func (r *reconciliation) crdPolicy(attempt step) helmv2.CRDsPolicy {
	install := r.object.GetInstall()
	switch {
	case attempt == stepUpgrade:
		return cmp.Or(r.object.GetUpgrade().CRDs, helmv2.Create)
	case install.SkipCRDs: //nolint:staticcheck // it is deprecated, and manifests still have it
		return cmp.Or(install.CRDs, helmv2.Skip)
	}
	return cmp.Or(install.CRDs, helmv2.Create)
}

// crdsOf returns copies of the objects from the chart's crds folders.
func (r *reconciliation) crdsOf(objects manifest) (crds kubeobj.Objects) {
	for _, object := range objects {
		if object.CRD && !r.installation.Replaces(object.Unstructured) {
			crds = append(crds, object.DeepCopy())
		}
	}
	return crds
}

// applyCRDs returns once the CRDs' kinds are served. No policy deletes a CRD.
func (r *reconciliation) applyCRDs(ctx context.Context, objects manifest, policy helmv2.CRDsPolicy) error {
	if policy == helmv2.Skip {
		return nil
	}
	var sent kubeobj.Objects
	for _, crd := range r.crdsOf(objects) {
		before, err := r.cluster.versionOf(ctx, crd)
		needsApply := before == "" || policy == helmv2.CreateReplace
		if err == nil && needsApply {
			err = r.cluster.client.Apply(ctx, client.ApplyConfigurationFromUnstructured(crd), client.FieldOwner(fieldManager), client.ForceOwnership)
			if err == nil {
				r.recordWrite(crd, before, crd.GetResourceVersion())
				sent = append(sent, crd)
			}
		}
		if err != nil {
			return fmt.Errorf("%s: %w", kubeobj.NameOf(crd), err)
		}
	}
	return r.cluster.await(ctx, sent, establishTimeout, r.cluster.crdStatus)
}

// crdStatus also waits for discovery, which lags a little behind a CRD that is established.
func (c *connection) crdStatus(_ context.Context, sent, live *unstructured.Unstructured) (*status.Result, error) {
	if live == nil {
		return result(status.NotFoundStatus, "")
	}
	established, err := status.Compute(live)
	if err != nil || established.Status != status.CurrentStatus {
		return established, err
	}
	for _, kind := range servedBy(sent) {
		if _, err := c.client.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version); err != nil {
			return nil, err
		}
	}
	return established, nil
}

func servedBy(crd *unstructured.Unstructured) (kinds []schema.GroupVersionKind) {
	group, _, _ := unstructured.NestedString(crd.Object, "spec", "group")
	kind, _, _ := unstructured.NestedString(crd.Object, "spec", "names", "kind")
	versions, _ := jsondoc.ValueAt(crd.Object, "/spec/versions")
	list, _ := versions.([]any)
	for _, entry := range list {
		version, _ := entry.(map[string]any)
		if name, _ := version["name"].(string); version["served"] == true {
			kinds = append(kinds, schema.GroupVersionKind{Group: group, Version: name, Kind: kind})
		}
	}
	return kinds
}
