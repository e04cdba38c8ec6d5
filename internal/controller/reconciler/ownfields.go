package reconciler

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
)

// OwnFieldsAnnotation marks an object whose spec has fields that Flux's CRD lacks. Unlike those fields, it survives that CRD.
const OwnFieldsAnnotation = "sluice.gitops/own-fields"

var errFieldsDropped = errors.New("the spec lost Sluice's own fields while the CRD lacked them, and is not acted on: " +
	"apply the object again or, to go on without those fields, remove its annotation " + OwnFieldsAnnotation)

// ownFields is what an object shows of the fields that only Sluice's CRD has.
type ownFields struct {
	// marked says that the spec had such fields when it was last reconciled.
	marked bool
	inSpec bool
	// edited says that the spec has changed since it was last reconciled. A field that is pruned is no change.
	edited bool
	// statusPruned says that the status tells of a run in Flux's fields, but in none of Sluice's.
	statusPruned bool
}

// wereDropped tells fields that the API server has pruned from fields that a person has removed.
func (f ownFields) wereDropped() bool {
	removedOnPurpose := f.edited && !f.statusPruned
	return f.marked && !f.inSpec && !removedOnPurpose
}

// HasLostOwnFields reports whether an object is left alone, since its spec has lost the fields that only Sluice's CRD has.
func HasLostOwnFields(object controller.Object) bool { return ownFieldsOf(object).wereDropped() }

func ownFieldsOf(object controller.Object) (fields ownFields) {
	var (
		observed  int64
		attempted string
		runs      api.RunStatus
	)
	switch object := object.(type) {
	case *api.Kustomization:
		fields.inSpec = hasFieldsBeyond[kustomizev1.KustomizationSpec](object.Spec)
		observed = object.Status.ObservedGeneration
		attempted = object.Status.LastAttemptedRevision
		runs = object.Status.RunStatus
	case *api.HelmRelease:
		fields.inSpec = hasFieldsBeyond[helmv2.HelmReleaseSpec](object.Spec)
		observed = object.Status.ObservedGeneration
		attempted = object.Status.LastAttemptedRevision
		runs = object.Status.RunStatus
	}
	_, fields.marked = object.GetAnnotations()[OwnFieldsAnnotation]
	fields.edited = object.GetGeneration() != observed
	fields.statusPruned = attempted != "" && runs.AdmittedRun+runs.LastFinishedRun+runs.ChainHead == ""
	return fields
}

func hasFieldsBeyond[FluxSpec any](spec any) bool {
	encoded, _ := json.Marshal(spec) // it was decoded from JSON
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.DisallowUnknownFields()
	return decoder.Decode(new(FluxSpec)) != nil
}

// trackOwnFields keeps [OwnFieldsAnnotation] current. If the fields were dropped, it emits an Event and
// returns an error. It then writes nothing, since a write could make the loss permanent.
func trackOwnFields(ctx context.Context, env *controller.Env, object controller.Object) error {
	fields := ownFieldsOf(object)
	if fields.wereDropped() {
		env.Options.Events.Event(object, corev1.EventTypeWarning, "FieldsDropped", errFieldsDropped.Error())
		return errFieldsDropped
	}
	if fields.marked == fields.inSpec {
		return nil
	}
	var mark any // null removes the annotation
	if fields.inSpec {
		mark = "true"
	}
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{
		"resourceVersion": object.GetResourceVersion(), "annotations": map[string]any{OwnFieldsAnnotation: mark},
	}})
	if err != nil {
		return err
	}
	return env.Client.Patch(ctx, object, client.RawPatch(types.MergePatchType, patch))
}
