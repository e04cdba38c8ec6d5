package kustomization

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// renderCache reads the summaries of Kustomizations' renders from the log.
type renderCache struct {
	env *controller.Env
	// byContent has a [summary] by the digests of its owner and objects.
	byContent *lru.Cache
	// byAdmission has the render that was last read, by an object's UID and admitted run.
	byAdmission *lru.Cache
}

type summary struct {
	owner  types.UID
	render prune.Render
}

func newRenderCache(env *controller.Env) *renderCache {
	return &renderCache{env: env, byContent: lru.New(cacheSize), byAdmission: lru.New(cacheSize)}
}

func admissionKey(k *api.Kustomization) string { return string(k.UID) + k.Status.AdmittedRun }

// cached returns what last returned since k's newest admission, or nil.
func (c *renderCache) cached(k *api.Kustomization) *prune.Render {
	cached, _ := c.byAdmission.Get(admissionKey(k))
	render, _ := cached.(*prune.Render)
	return render
}

// last returns k's newest complete render, or nil if the log has none.
func (c *renderCache) last(ctx context.Context, k *api.Kustomization) (*prune.Render, error) {
	entry, err := c.env.Engine.Log.LastCallFor(ctx, controller.RunKey(k), string(stages.Gate))
	payloads := c.env.Engine.Payloads(entry)
	if err != nil || !stages.ObjectsSlot.IsSet(payloads) {
		return nil, err
	}
	read, err := c.summarize(ctx, k.Namespace, payloads)
	if store.Lost(err) {
		return nil, nil
	}
	if err != nil || read.owner != k.UID {
		return nil, err
	}
	read.render.RunStart = runStart(entry, payloads)
	c.byAdmission.Add(admissionKey(k), &read.render)
	return &read.render, nil
}

func (c *renderCache) summarize(ctx context.Context, namespace string, payloads *stages.Payloads) (summary, error) {
	key := stages.OwnerSlot.Digest(payloads) + stages.ObjectsSlot.Digest(payloads)
	cached, _ := c.byContent.Get(key)
	if known, found := cached.(summary); found {
		return known, nil
	}
	owner, ownerErr := stages.OwnerSlot.Get(ctx, payloads)
	spec, specErr := stages.SpecSlot.Get(ctx, payloads)
	objects, objectsErr := stages.ObjectsSlot.Get(ctx, payloads)
	if err := errors.Join(ownerErr, specErr, objectsErr); err != nil {
		return summary{}, err
	}
	rendered := &api.Kustomization{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Generation: owner.Generation}, Spec: spec.Kustomization}
	read := summary{owner: owner.UID, render: prune.Summarize(rendered, objects)}
	c.byContent.Add(key, read)
	return read, nil
}

func runStart(entry store.Entry, payloads *stages.Payloads) prune.RunStart {
	return prune.RunStart{Sequence: entry.Sequence, Revision: entry.Revision, Tree: stages.TreeSlot.Digest(payloads)}
}
