package source

import (
	"context"
	"slices"
	"strings"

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
	for _, state := range sources {
		view, err := Get(ctx, env, controller.Ref{Kind: state.Kind, ObjectKey: state.Name})
		if err == nil {
			err = env.RequestReconcile(ctx, view.Object, request)
		}
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}
