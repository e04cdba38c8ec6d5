package live

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// Write makes the edits that [Plan] recorded.
type Write struct{ Targets *target.Resolver }

// Run implements [stages.Stage].
func (s Write) Run(ctx context.Context, job *stages.Job) (stages.Result, error) {
	return runAdmitted(ctx, s.Targets, job, func(ctx context.Context, _ *api.Kustomization, cluster client.Client) (stages.Result, error) {
		return writeAll(ctx, job, cluster)
	})
}

func writeAll(ctx context.Context, job *stages.Job, cluster client.Client) (stages.Result, error) {
	edits, editsErr := editsSlot.Get(ctx, job.Payloads)
	claims, claimsErr := stages.ClaimsSlot.Get(ctx, job.Payloads)
	if err := errors.Join(editsErr, claimsErr); err != nil {
		return stages.Result{}, err
	}
	restored := 0
	for _, edit := range edits {
		release := slices.ContainsFunc(claims, func(claim stages.Claim) bool { return claim.Released && claim.Object == edit.Object })
		if release {
			restored++
		}
		if err := retry.RetryOnConflict(retry.DefaultBackoff, func() error { return write(ctx, cluster, fieldManager(job), edit, release) }); err != nil {
			return stages.Result{}, err
		}
	}
	// Every edit is written, so each claim needs only its newest edit.
	claims = slices.DeleteFunc(claims, func(claim stages.Claim) bool { return claim.Released })
	for i := range claims {
		claims[i].Edits = claims[i].Edits[:min(len(claims[i].Edits), 1)]
	}
	summary := fmt.Sprintf("%d patched, %d restored", len(edits)-restored, restored)
	return stages.Result{Summary: summary}, stages.ClaimsSlot.Put(ctx, job.Payloads, claims)
}

func write(ctx context.Context, cluster client.Client, manager string, edit pendingEdit, release bool) error {
	live, err := target.Find(ctx, cluster, edit.Object)
	if live == nil || err != nil {
		return err
	}
	now, err := kubeobj.ContentOf(live)
	if err != nil {
		return err
	}
	name := kubeobj.NameOf(live)
	isSecret := live.GetKind() == "Secret" || edit.MayHoldSecrets
	if wanted := edit.Redo(now); !jsondoc.Equal(wanted, now) {
		if err := update(ctx, cluster, live, wanted, client.FieldOwner(manager)); err != nil {
			return updateError(name, isSecret, err)
		}
	}
	if release && managedBy(live, manager) {
		return releaseFields(ctx, cluster, live, manager)
	}
	return nil
}

// releaseFields removes the manager from managedFields, so that the original owner of the restored fields gets no conflict.
func releaseFields(ctx context.Context, cluster client.Client, live *unstructured.Unstructured, manager string) error {
	others := slices.DeleteFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == manager })
	if len(others) == 0 {
		others = []metav1.ManagedFieldsEntry{{}} // an empty list would mean "no change"
	}
	live.SetManagedFields(others)
	return cluster.Update(ctx, live, client.FieldOwner(manager))
}
