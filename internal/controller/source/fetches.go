package source

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
)

// RequestFetches asks for a fetch of sources that have one upstream and differ in their revision.
// The request names those revisions, so that each difference is asked about once.
func RequestFetches(ctx context.Context, env *controller.Env, sources []prune.SourceState) error {
	var revisions []string
	for _, state := range sources {
		revisions = append(revisions, state.Revision)
	}
	slices.Sort(revisions)
	request := "sluice: " + strings.Join(slices.Compact(revisions), " or ")
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, meta.ReconcileRequestAnnotation, request)
	for _, state := range sources {
		view, err := Get(ctx, env, controller.Ref{Kind: state.Kind, ObjectKey: state.Name})
		if err == nil && view.GetAnnotations()[meta.ReconcileRequestAnnotation] != request {
			err = env.Client.Patch(ctx, view.Object, client.RawPatch(types.MergePatchType, patch))
		}
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}
