package release

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/ssa"
	"github.com/fluxcd/pkg/ssa/jsondiff"
	"github.com/fluxcd/pkg/ssa/normalize"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/internal/undone"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// checkDrift compares the cluster with the manifest in Helm's record, and not with the run's render, which may have other random values.
func (r *reconciliation) checkDrift(ctx context.Context) error {
	detection := r.object.GetDriftDetection()
	latest := r.status.History.Latest()
	if !detection.MustDetectChanges() {
		r.removeConditions(helmv2.DriftedCondition)
		return nil
	}
	differences, diffErr := r.diff(ctx, r.store.last(), detection.Ignore)
	if differences.HasChanges() {
		message := fmt.Sprintf("Cluster state of release %s has drifted from the desired state:\n%s", latest.FullReleaseName(), describeDrift(differences))
		r.setCondition(helmv2.DriftedCondition, metav1.ConditionTrue, helmv2.DriftDetectedReason, message)
		r.recordEvent(latest, helmv2.DriftDetectedReason, message, true)
		if detection.GetMode() == helmv2.DriftDetectionWarn {
			r.notes = append(r.notes, "the cluster has drifted")
			return nil
		}
		if err := r.correct(ctx, differences); err != nil {
			return err
		}
	}
	if diffErr != nil {
		return fmt.Errorf("unable to determine cluster state: %w", diffErr)
	}
	r.setCondition(helmv2.DriftedCondition, metav1.ConditionFalse, helmv2.NoDriftDetectedReason, "No drift detected against the cluster state")
	return nil
}

// diff makes a dry run for each object. Its error covers the objects that it could not compare.
func (r *reconciliation) diff(ctx context.Context, deployed *revision, ignore []helmv2.IgnoreRule) (jsondiff.DiffSet, error) {
	objects, err := r.objectsOf(deployed)
	if err != nil {
		return nil, err
	}
	if err := normalize.UnstructuredList(objects); err != nil {
		return nil, err
	}
	for _, object := range objects {
		addHelmMetadata(object, deployed)
	}
	rules := make(jsondiff.IgnoreRules, len(ignore))
	for i, rule := range ignore {
		rules[i].Paths = rule.Paths
		if rule.Target != nil {
			t := rule.Target
			rules[i].Selector = &jsondiff.Selector{
				Group: t.Group, Version: t.Version, Kind: t.Kind, Name: t.Name, Namespace: t.Namespace, AnnotationSelector: t.AnnotationSelector, LabelSelector: t.LabelSelector,
			}
		}
	}
	// The patch is not rationalized, as Flux's is: to replace a whole map would undo the ignored fields in it.
	return jsondiff.UnstructuredList(ctx, r.cluster.client, objects, rules, jsondiff.FieldOwner(fieldManager), jsondiff.Graceful(true),
		jsondiff.ExclusionSelector{helmv2.DriftDetectionMetadataKey: helmv2.DriftDetectionDisabledValue})
}

// describeDrift counts changes as Flux does, and shows no value.
func describeDrift(differences jsondiff.DiffSet) string {
	var lines []string
	for _, difference := range differences {
		name := kubeobj.NameOf(desiredOf(difference))
		switch difference.Type {
		case jsondiff.DiffTypeCreate:
			lines = append(lines, name+" removed")
		case jsondiff.DiffTypeExclude:
			lines = append(lines, name+" excluded")
		case jsondiff.DiffTypeUpdate:
			counts := map[string]int{}
			for _, operation := range difference.Patch {
				counts[operation.Type]++
			}
			lines = append(lines, fmt.Sprintf("%s changed (%d additions, %d changes, %d removals)", name, counts["add"], counts["replace"], counts["remove"]))
		}
	}
	return strings.Join(lines, "\n")
}

func desiredOf(difference *jsondiff.Diff) *unstructured.Unstructured {
	object, _ := difference.DesiredObject.(*unstructured.Unstructured)
	return object
}

// correct creates what is missing and patches what differs, in the manifest's order. It makes no revision.
func (r *reconciliation) correct(ctx context.Context, differences jsondiff.DiffSet) error {
	var corrected []string
	var failures []error
	for _, difference := range differences {
		if !slices.Contains([]jsondiff.DiffType{jsondiff.DiffTypeCreate, jsondiff.DiffTypeUpdate}, difference.Type) {
			continue
		}
		object := desiredOf(difference)
		if action, err := r.correctObject(ctx, difference); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", kubeobj.NameOf(object), err))
		} else {
			r.recordAction(object, action)
			corrected = append(corrected, fmt.Sprintf("%s %s", kubeobj.NameOf(object), action))
		}
	}
	latest := r.status.History.Latest()
	if len(corrected) > 0 {
		r.recordEvent(latest, correctedReason, fmt.Sprintf("Cluster state of release %s has been corrected:\n%s", latest.FullReleaseName(), strings.Join(corrected, "\n")), false)
	}
	if len(failures) == 0 {
		return nil
	}
	message := fmt.Sprintf("Failed to correct cluster state of release %s:\n%s", latest.FullReleaseName(), r.redact(errors.Join(failures...).Error()))
	r.recordEvent(latest, uncorrectedReason, message, true)
	return stages.Fail(uncorrectedReason, errors.New(message))
}

func (r *reconciliation) correctObject(ctx context.Context, difference *jsondiff.Diff) (ssa.Action, error) {
	object := desiredOf(difference).DeepCopy()
	if difference.Type == jsondiff.DiffTypeCreate {
		return ssa.CreatedAction, r.cluster.client.Apply(ctx, client.ApplyConfigurationFromUnstructured(object), client.FieldOwner(fieldManager))
	}
	patch, err := json.Marshal(difference.Patch)
	if err != nil {
		return ssa.UnknownAction, err
	}
	err = r.cluster.client.Patch(ctx, object, client.RawPatch(types.JSONPatchType, patch), client.FieldOwner(fieldManager))
	if edited, ok := difference.ClusterObject.(*unstructured.Unstructured); ok && err == nil {
		r.undone[kubeobj.NameOf(object)] = undone.Compare(edited, object, fieldManager)
	}
	return ssa.ConfiguredAction, err
}
