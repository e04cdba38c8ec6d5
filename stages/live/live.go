// Package live is the pair of stages that patch objects which a Kustomization does not render. Start at [Plan],
// which records the changes first, so that they can always be undone. [Write] then makes them.
//
// A write is an update under a separate field manager, which therefore owns exactly the fields that the patches
// change. A server-side apply could not remove a field.
package live

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	k8sjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
	"github.com/sluice-gitops/sluice/stages/kit/secrecy"
)

// editsSlot is what Plan hands to Write.
var editsSlot = stages.Slot[[]pendingEdit](stages.LiveEditsSlot)

// pendingEdit is the change from an object as it was read to its patched form.
type pendingEdit struct {
	Object kustomizev1.ResourceRef `json:"object"`
	jsondoc.Edit
	// MayHoldSecrets is as in [stages.Effect].
	MayHoldSecrets bool `json:"mayHoldSecrets,omitempty"`
}

// fieldManager fits the 128 characters that a manager's name may have.
func fieldManager(job *stages.Job) string {
	name := secrecy.LiveManagerPrefix + job.Namespace + "/" + job.Name
	return name[:min(len(name), 128)]
}

func managedBy(live *unstructured.Unstructured, manager string) bool {
	return slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == manager })
}

func referenceTo(live *unstructured.Unstructured) kustomizev1.ResourceRef {
	return kubeobj.Objects{live}.Inventory()[0]
}

// update sends document in place of live, and leaves the server's answer in live.
func update(ctx context.Context, cluster client.Client, live *unstructured.Unstructured, document map[string]any, options ...client.UpdateOption) error {
	encoded, err := json.Marshal(document)
	if err != nil {
		return err
	}
	version := live.GetResourceVersion()
	status := live.Object["status"]
	live.Object = nil
	if err := k8sjson.Unmarshal(encoded, &live.Object); err != nil {
		return err
	}
	live.SetResourceVersion(version)
	if status != nil {
		live.Object["status"] = status // a kind with no status subresource would lose it
	}
	return cluster.Update(ctx, live, append(options, client.FieldValidation(metav1.FieldValidationStrict))...)
}

// redactedFailure masks secrets in err, and makes it permanent if the API server has refused the request.
func redactedFailure(err error, redactor redact.Redactor) error {
	masked := errors.New(redactor.Redact(err.Error()))
	if final, ok := errors.AsType[*stages.Failure](err); ok {
		return stages.Fail(final.Reason, masked)
	}
	if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) {
		return stages.Fail(meta.ReconciliationFailedReason, masked)
	}
	return masked
}

// updateError adds the object's name to an error of the API server. If the object holds secrets, it drops the server's
// message, which may quote them.
func updateError(name string, isSecret bool, err error) error {
	if isSecret && strings.Contains(err.Error(), " denied ") { // admission denials have no error type or code of their own
		return stages.Fail(meta.ReconciliationFailedReason, fmt.Errorf("live patch of %s: admission denies it, in words that may quote its data", name))
	}
	isInvalid := apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
	if isSecret && isInvalid {
		return stages.Fail(meta.ReconciliationFailedReason, fmt.Errorf("live patch of %s: the API server refuses the fields %v", name, kubeobj.RefusedFields(err)))
	}
	return fmt.Errorf("live patch of %s: %w", name, err)
}

func optional[T any](value T, err error) (T, error) {
	if errors.Is(err, stages.ErrEmptySlot) {
		err = nil
	}
	return value, err
}
