package main

import (
	"context"
	"errors"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/api"
)

// floor times the API server with no reconciler, as it takes only the writes that each sync needs.
func (b *bench) floor(ctx context.Context, n int) (took syncs, err error) {
	err = b.withCluster(ctx, n, func(c *cluster) error {
		names := appNames(n)
		objects := map[string]*api.Kustomization{}
		for _, name := range names {
			objects[name] = &api.Kustomization{}
			if err := yaml.Unmarshal([]byte(kustomization(name, "overlays/"+name, "")), objects[name]); err != nil {
				return err
			}
		}
		var errs [3]error
		sync := func(revision string, write func(name string) error) (seconds, error) {
			time.Sleep(settling)
			began := time.Now()
			err := each(names, func(name string) error { return errors.Join(write(name), c.showReady(ctx, objects[name], revision)) })
			return seconds(time.Since(began)), err
		}
		took.first.took, errs[0] = sync("first", func(name string) error {
			return errors.Join(c.Client.Create(ctx, objects[name]), c.apply(ctx, name, account("web"), configMap("web", "first"), deployment("web"), service("web"), policy("web")))
		})
		took.overlay.took, errs[1] = sync("overlay", func(name string) error {
			if name != names[0] {
				return nil
			}
			return c.apply(ctx, name, configMap("web", "own"))
		})
		took.base.took, errs[2] = sync("base", func(name string) error { return c.apply(ctx, name, configMap("web", "second")) })
		return errors.Join(errs[:]...)
	})
	return took, err
}

func (c *cluster) apply(ctx context.Context, namespace string, manifests ...string) error {
	for _, manifest := range manifests {
		var object unstructured.Unstructured
		if err := yaml.Unmarshal([]byte(manifest), &object); err != nil {
			return err
		}
		object.SetNamespace(namespace)
		if err := c.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(&object), client.FieldOwner("bench")); err != nil {
			return err
		}
	}
	return nil
}

func (c *cluster) showReady(ctx context.Context, object *api.Kustomization, revision string) error {
	object.Status.LastAppliedRevision = revision
	apimeta.SetStatusCondition(&object.Status.Conditions, metav1.Condition{
		Type: meta.ReadyCondition, Status: metav1.ConditionTrue, Reason: meta.ReconciliationSucceededReason, Message: "Applied revision: " + revision,
	})
	return c.Client.Status().Update(ctx, object)
}
