package helmrelease

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
)

// RequestReapply asks releases to write the objects that a Kustomization is about to leave to them. Owners
// maps the id of each object to the namespace/name of its HelmRelease.
func RequestReapply(ctx context.Context, env *controller.Env, owners map[string]string) error {
	if !env.Options.Scope.Helm {
		return nil
	}
	byRelease := map[string][]string{}
	for id, name := range owners {
		byRelease[name] = append(byRelease[name], id)
	}
	for name, ids := range byRelease {
		err := retry.RetryOnConflict(retry.DefaultRetry, func() error { return addToRequest(ctx, env, controller.ParseKey(name), ids) })
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("annotating the HelmRelease %s: %w", name, err)
		}
	}
	return nil
}

func addToRequest(ctx context.Context, env *controller.Env, name client.ObjectKey, ids []string) error {
	release := &api.HelmRelease{}
	if err := env.Live.Get(ctx, name, release); err != nil || !env.Options.Scope.Selects(release) {
		return err
	}
	before := release.DeepCopy()
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(requestedReapply(release), ids))))
	metav1.SetMetaDataAnnotation(&release.ObjectMeta, api.ReapplyAnnotation, strings.Join(all, ","))
	return env.Client.Patch(ctx, release, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}), client.FieldOwner(api.CommandFieldManager))
}

func requestedReapply(release *api.HelmRelease) []string {
	return strings.FieldsFunc(release.Annotations[api.ReapplyAnnotation], func(r rune) bool { return r == ',' })
}
