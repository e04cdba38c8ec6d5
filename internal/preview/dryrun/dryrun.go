// Package dryrun compares rendered objects with a cluster, by server-side dry
// runs. It changes nothing. Start at [Compare].
package dryrun

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/object"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ssaerrors "github.com/fluxcd/pkg/ssa/errors"
	"github.com/fluxcd/pkg/ssa/normalize"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/stages/kit/holdmark"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/secrecy"
)

const concurrency = 8

// dryRunResult is what the API server says of one object.
type dryRunResult struct {
	// live is nil for an object that does not exist.
	live map[string]any
	// object is live with all its metadata.
	object *unstructured.Unstructured
	// applied is nil if the dry run gave no object.
	applied map[string]any
	refusal error
}

// Compare returns what applying the runs would do to the cluster. It leaves out
// the runs that are incomplete or go to another cluster. loadRuns may be nil.
func Compare(ctx context.Context, cluster client.Client, runs []*provenance.Run, loadRuns RunLoader, progress func(done, known int)) (diff.Comparison, error) {
	comparison := diff.Comparison{Differences: []diff.Difference{}, Skipped: []string{}}
	finder := &secretFinder{
		cluster: cluster, loadRuns: loadRuns, judge: secrecy.NewJudge(cluster),
		known: map[owner]provenance.ClusterSecrets{}, lookedUp: map[*provenance.Run]provenance.ClusterSecrets{},
	}
	rendered := map[string]bool{}
	for _, run := range runs {
		for _, o := range run.Rendered() {
			rendered[object.UnstructuredToObjMetadata(asApplied(o)).String()] = true
		}
	}
	for i, run := range runs {
		if run.Objects == nil || run.Cluster != "" {
			comparison.Skipped = append(comparison.Skipped, run.Label())
			continue
		}
		changed, err := compareRun(ctx, cluster, finder, run, &comparison.Skipped)
		if err != nil {
			return comparison, err
		}
		stale, err := staleObjects(ctx, cluster, finder, run, rendered)
		if err != nil {
			return comparison, err
		}
		comparison.Differences = append(comparison.Differences, slices.Concat(changed, stale)...)
		progress(i+1, len(runs))
	}
	return comparison, nil
}

func compareRun(ctx context.Context, cluster client.Client, finder *secretFinder, run *provenance.Run, skipped *[]string) ([]diff.Difference, error) {
	objects := slices.DeleteFunc(slices.Clone(run.Rendered()), func(o *provenance.Object) bool {
		_, encrypted := o.Final.Object["sops"]
		if encrypted {
			*skipped = append(*skipped, o.Name())
		}
		return encrypted || o.IsHook() || o.IsChartCRD() // an upgrade does not update hooks or CRDs
	})
	results := make([]dryRunResult, len(objects))
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(concurrency)
	for i, o := range objects {
		group.Go(func() (err error) {
			results[i], err = dryRun(groupCtx, cluster, asApplied(o), run)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	var differences []diff.Difference
	for i, o := range objects {
		result := results[i]
		unchanged := result.live != nil && jsondoc.Equal(result.live, result.applied)
		if unchanged || IsSkipped(o, result.object) {
			continue
		}
		secrets, err := finder.secretsIn(ctx, run, result.object)
		if err != nil {
			return nil, err
		}
		differences = append(differences, result.describe(o, secrets))
	}
	return differences, nil
}

// IsSkipped reports whether a marker, in the render or in the cluster, keeps an apply from the object. Live may be nil.
func IsSkipped(o *provenance.Object, live *unstructured.Unstructured) bool {
	if live == nil {
		return o.SkippedBy(false) != ""
	}
	return o.IsLeftAlone() || (!o.Run().IsRelease() && kubeobj.ExcludedBy(holdmark.Without(live)) != "")
}

func dryRun(ctx context.Context, cluster client.Client, desired *unstructured.Unstructured, run *provenance.Run) (result dryRunResult, err error) {
	if err := normalize.Unstructured(desired); err != nil {
		return dryRunResult{refusal: err}, nil
	}
	live, err := read(ctx, cluster, desired.GroupVersionKind(), client.ObjectKeyFromObject(desired))
	if err != nil {
		return result, err
	}
	if live != nil {
		result.object = live
		result.live, err = kubeobj.ContentOf(live)
		if err != nil {
			return result, err
		}
		if run.Spec.Plain {
			keepOwnerLabels(desired, live)
		}
	}
	submitted := desired.DeepCopy()
	err = cluster.Apply(ctx, client.ApplyConfigurationFromUnstructured(submitted), client.DryRunAll, client.ForceOwnership, managerOf(run))
	lacksPrerequisite := apierrors.IsNotFound(err) || meta.IsNoMatchError(err)
	switch {
	case err == nil:
		result.applied, err = kubeobj.ContentOf(submitted)
		return result, err
	case live == nil && lacksPrerequisite:
		return result, nil // the same apply may create the object's namespace or CRD
	case apierrors.IsUnauthorized(err) || ctx.Err() != nil:
		return result, err
	}
	result.refusal = err
	return result, nil
}

func (result dryRunResult) describe(o *provenance.Object, secrets provenance.ClusterSecrets) (difference diff.Difference) {
	switch {
	case result.live == nil:
		difference = diff.Creation(o)
	case result.refusal == nil:
		difference = diff.FromCluster(o, result.live, result.applied, secrets)
	default: // the server would not merge, so lay the render over the live object
		difference = diff.FromCluster(o, result.live, overlay(result.live, o.Document()), secrets)
	}
	if result.refusal == nil {
		return difference
	}
	difference.Action = diff.Refuse
	difference.Cause = o.Redact(secrets.Redactor(o, result.live).RedactValuesOf(result.live, result.refusal.Error()))
	if fields := kubeobj.RefusedFields(result.refusal); result.live != nil && isImmutable(result.refusal) {
		difference.MarkImmutable(o, strings.Join(fields, ", ")+" cannot change")
	} else if blame := o.BlameFields(fields); blame != "" {
		difference.Cause += "; " + blame
	}
	return difference
}

// isImmutable is narrower than ssa's test, which counts every invalid object. The API server
// gives an immutable field no error type of its own.
func isImmutable(err error) bool {
	message := err.Error()
	return ssaerrors.IsImmutableError(err) && slices.ContainsFunc([]string{"immutable", "may not change", "cannot change", "are forbidden"},
		func(phrase string) bool { return strings.Contains(message, phrase) })
}

func overlay(live, rendered map[string]any) map[string]any {
	merged := maps.Clone(live)
	for key, value := range rendered {
		below, belowIsMap := live[key].(map[string]any)
		if above, isMap := value.(map[string]any); isMap && belowIsMap {
			value = overlay(below, above)
		}
		merged[key] = value
	}
	return merged
}

// keepOwnerLabels hides the labels that a plain folder's objects get only in the cluster.
func keepOwnerLabels(desired, live *unstructured.Unstructured) {
	for _, key := range []string{"/name", "/namespace"} {
		if value, has := live.GetLabels()[kustomizev1.GroupVersion.Group+key]; has {
			_ = unstructured.SetNestedField(desired.Object, value, "metadata", "labels", kustomizev1.GroupVersion.Group+key) // the dry run reports malformed labels
		}
	}
}

// read returns nil for an object that does not exist.
func read(ctx context.Context, cluster client.Client, kind schema.GroupVersionKind, key client.ObjectKey) (*unstructured.Unstructured, error) {
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(kind)
	switch err := cluster.Get(ctx, key, live); {
	case apierrors.IsNotFound(err) || meta.IsNoMatchError(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("reading %s: %w", kubeobj.ObjectName(kind.Kind, key.Namespace, key.Name), err)
	}
	return live, nil
}
