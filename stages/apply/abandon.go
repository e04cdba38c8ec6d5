package apply

import (
	"context"
	"fmt"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/object"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

// A tenant is usually removed all at once, so its account, its bindings or its
// kubeconfig can go before its Kustomization does. Waiting would not bring them
// back, and deleting with Sluice's own rights would let a tenant delete anything.

// abandonAll finalizes a Kustomization whose ServiceAccount or kubeconfig is gone, and leaves its objects behind.
func abandonAll(ctx context.Context, job *stages.Job, inventory []kustomizev1.ResourceRef, cause error) (stages.Result, error) {
	redactor, err := stages.ReadSecrets(ctx, job.Payloads)
	if err != nil {
		return stages.Result{}, err
	}
	applied := stages.Applied{Abandoned: kubeobj.InventoryNames(inventory)}
	summary := redactor.Redact(describeAbandoned(applied.Abandoned, cause.Error()))
	return stages.Result{Summary: summary}, stages.AppliedSlot.Put(ctx, job.Payloads, applied)
}

// mayAbandon reports whether err means that a tenant lacks the rights to finalize.
func (s *synchronization) mayAbandon(err error) bool {
	return s.deleting && !s.target.Privileged() && apierrors.IsForbidden(err)
}

// lacksRightToDelete distinguishes a missing RBAC right from an admission policy's denial, which is also
// Forbidden, but is meant to block the deletion.
func (s *synchronization) lacksRightToDelete(ctx context.Context, live *unstructured.Unstructured) bool {
	return s.target.Refuses(ctx, "delete", object.UnstructuredToObjMetadata(live))
}

func describeAbandoned(names []string, why string) string {
	return fmt.Sprintf("%s left behind (%s): %s", phrase.Count(len(names), "object", "objects"), why, strings.Join(names, ", "))
}
