package source

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

func credentialsOf(input sourcespec.Source) (references []controller.Reference) {
	for _, credential := range input.Credentials() {
		references = append(references, controller.Reference{Kind: credential.Kind, Name: credential.Name})
	}
	return references
}

func referencesOf(object client.Object) []controller.Reference {
	typed, _ := object.(sourcespec.Object)
	return credentialsOf(sourcespec.ViewOf(typed).Input)
}

// withPullSecrets adds the imagePullSecrets of each ServiceAccount among the references.
func (c *fetcher) withPullSecrets(ctx context.Context, namespace string, references []controller.Reference) ([]controller.Reference, error) {
	all := slices.Clone(references)
	for _, reference := range references {
		if reference.Kind != sourcespec.ServiceAccountKind {
			continue
		}
		var account corev1.ServiceAccount
		if err := c.env.GetLive(ctx, client.ObjectKey{Namespace: namespace, Name: reference.Name}, &account); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		for _, secret := range account.ImagePullSecrets {
			all = append(all, controller.Reference{Kind: controller.SecretKind, Name: secret.Name})
		}
	}
	return all, nil
}

// watchPullSecrets reconciles a source when its ServiceAccount, or a pull Secret of that account, changes.
func (c *fetcher) watchPullSecrets(ctx context.Context, mgr manager.Manager, control *builder.Builder) error {
	users, err := c.env.IndexReferences(ctx, mgr, c.kind.New(), sourcespec.ServiceAccountKind, referencesOf)
	usersOfSecret := func(ctx context.Context, secret client.Object) (requests []reconcile.Request) {
		var accounts corev1.ServiceAccountList
		if err := c.env.Client.List(ctx, &accounts, client.InNamespace(secret.GetNamespace()), client.UnsafeDisableDeepCopy); err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "cannot list ServiceAccounts")
		}
		for _, account := range accounts.Items {
			if slices.Contains(account.ImagePullSecrets, corev1.LocalObjectReference{Name: secret.GetName()}) {
				requests = append(requests, users(ctx, &account)...)
			}
		}
		return requests
	}
	control.Watches(&corev1.ServiceAccount{}, handler.EnqueueRequestsFromMapFunc(users)).
		WatchesMetadata(controller.MetadataOf(controller.SecretKind), handler.EnqueueRequestsFromMapFunc(usersOfSecret))
	return err
}
