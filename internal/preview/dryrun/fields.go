package dryrun

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// Trial is what applying one object would do. It holds no value, so it needs no masking but that of Refusal.
type Trial struct {
	// Live is nil for an object that does not exist.
	Live *unstructured.Unstructured
	// Fields are pointers to what would change.
	Fields []string
	// Refusal is the API server's, with secrets masked.
	Refusal string
	// Estimated says that the dry run was forbidden. Fields then has only what the render sets to another value.
	Estimated bool
}

// Try compares one object with the cluster.
func Try(ctx context.Context, cluster client.Client, o *provenance.Object) (Trial, error) {
	desired := asApplied(o)
	result, err := dryRun(ctx, cluster, desired, o.Run())
	trial := Trial{Live: result.object}
	switch {
	case err != nil:
		return trial, err
	case apierrors.IsForbidden(result.refusal):
		trial.Estimated = true
		rendered, err := kubeobj.ContentOf(desired)
		if result.live != nil {
			trial.Fields = unmetFields(result.live, rendered, "")
		}
		return trial, err
	case result.refusal != nil:
		trial.Refusal = result.describe(o, provenance.ClusterSecrets{Unknown: true}).Cause
	case result.live != nil:
		for _, change := range jsondoc.Diff(result.live, result.applied) {
			trial.Fields = append(trial.Fields, change.Field)
		}
	}
	return trial, nil
}

// unmetFields returns the pointers at which live lacks what is rendered. It allows for the defaults and entries that a cluster adds.
func unmetFields(live, rendered any, pointer string) (fields []string) {
	switch rendered := rendered.(type) {
	case map[string]any:
		within, _ := live.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(rendered)) {
			// Normalizing a Service gives each port a targetPort of 0, which stands for the default.
			if key == "targetPort" && meets(nil, rendered[key]) {
				continue
			}
			fields = append(fields, unmetFields(within[key], rendered[key], jsondoc.JoinPointer(pointer, key))...)
		}
	case []any:
		entries, _ := live.([]any)
		for _, wanted := range rendered {
			if !slices.ContainsFunc(entries, func(entry any) bool { return len(unmetFields(entry, wanted, "")) == 0 }) {
				return []string{pointer}
			}
		}
	default:
		if !meets(live, rendered) {
			return []string{pointer}
		}
	}
	return fields
}

// meets allows for the API server, which drops zero values and rewrites quantities.
func meets(live, rendered any) bool {
	if live == nil || rendered == nil {
		encoded, _ := json.Marshal(rendered) // it is a scalar
		return slices.Contains([]string{"null", `""`, "false", "0"}, string(encoded))
	}
	stored, _ := live.(string)
	quantity, err := resource.ParseQuantity(fmt.Sprint(rendered))
	return jsondoc.Equal(live, rendered) || (err == nil && quantity.String() == stored)
}
