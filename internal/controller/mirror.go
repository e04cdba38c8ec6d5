package controller

import (
	"context"
	"errors"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/store"
)

// lastMirrorRetry is how long Flux waits for an artifact that it cannot download.
const lastMirrorRetry = 30 * time.Second

// mirrors downloads the artifacts of the sources of one kind that another
// controller keeps, once for all their users. It never writes to a source.
type mirrors struct {
	access
	kind string
}

func mirrorKind(kind string) string { return kind + store.MirrorSuffix }

func (c *mirrors) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	wait, err := c.step(ctx, request.NamespacedName)
	return requeue(ctx, wait, client.IgnoreNotFound(err))
}

func (c *mirrors) step(ctx context.Context, name client.ObjectKey) (time.Duration, error) {
	source, err := c.cachedSource(ctx, c.kind, name)
	if err != nil || c.scope.keeps(source) || source.GetArtifact() == nil {
		return 0, err
	}
	if used, err := c.isUsed(ctx, name); !used {
		return 0, err
	}
	newest, reason, inputs, err := c.readMirror(ctx, source)
	if err != nil {
		return 0, err
	}
	var wait time.Duration
	if reason == "" && newest.ended() {
		// The artifact's age doubles with each failure, and so does the wait.
		age := newest.Last().Time.Sub(source.GetArtifact().LastUpdateTime.Time)
		reason, wait = newest.due(0, min(max(age, firstFetchRetry), lastMirrorRetry))
	}
	if reason == "" {
		return wait, nil
	}
	return 0, newest.replaceWithFetch(ctx, engine.Plan{Object: keyOf(mirrorKind(c.kind), name), Inputs: inputs, AfterQuiet: newest.failedAgain()}, reason)
}

func (c *mirrors) isUsed(ctx context.Context, name client.ObjectKey) (bool, error) {
	for _, kind := range c.scope.applierKinds() {
		users, used := newApplierList(kind), false
		err := c.client.List(ctx, users, client.MatchingFields{bySource + c.kind: name.String()}, client.UnsafeDisableDeepCopy)
		if err == nil {
			err = apimeta.EachListItem(users, func(item runtime.Object) error {
				user, _ := item.(client.Object)
				used = used || c.scope.selects(user)
				return nil
			})
		}
		if used || err != nil {
			return used, err
		}
	}
	return false, nil
}

// readMirror returns a mirror's newest run, and how one with the inputs of now would differ.
func (a access) readMirror(ctx context.Context, source sourceView) (newest *run, change trigger, inputs *stages.Payloads, err error) {
	if newest, err = a.newestRun(ctx, keyOf(mirrorKind(source.kind), source.name())); err != nil {
		return nil, "", nil, err
	}
	inputs, owner := a.engine.NewPayloads(), stages.Owner{UID: source.GetUID()}
	err = errors.Join(
		stages.OwnerSlot.Put(ctx, inputs, owner),
		stages.SourceSlot.Put(ctx, inputs, sourcespec.Source{Tarball: new(tarballOf(source.GetArtifact()))}),
	)
	return newest, newest.change(owner, inputs), inputs, err
}

func tarballOf(artifact *meta.Artifact) sourcespec.Tarball {
	if artifact == nil {
		return sourcespec.Tarball{}
	}
	return sourcespec.Tarball{URL: artifact.URL, Digest: artifact.Digest, Revision: artifact.Revision}
}

// mirrored returns the tree of the artifact that a source shows now, or an [obstacle].
func (a access) mirrored(ctx context.Context, source sourceView) (string, error) {
	newest, change, _, err := a.readMirror(ctx, source)
	switch {
	case err != nil:
		return "", err
	case change == "" && newest.endedAs(store.Succeeded):
		return stages.TreeSlot.Digest(a.engine.Payloads(newest.Last())), nil
	case change == "" && newest.endedAs(store.Failed):
		return "", &obstacle{meta.ArtifactFailedReason, newest.Last().Message}
	}
	return "", fetching(source)
}
