package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	corev1 "k8s.io/api/core/v1"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// accessDeniedReason is Flux's for a reference that --no-cross-namespace-refs forbids.
const accessDeniedReason = "AccessDenied"

func (c appliers) refuseForeignSource(self applier) error {
	if c.options.NoCrossNamespaceRefs && self.source.Namespace != self.GetNamespace() {
		return foreignSource(self.source)
	}
	return nil
}

func foreignSource(source kindName) error {
	return &obstacle{accessDeniedReason, fmt.Sprintf("can't access '%s', cross-namespace references have been blocked", source)}
}

// checkTarget keeps a run that could not apply from adding to the inventory. It
// blames a dependency first, since one often brings the kubeconfig.
func (p *pass) checkTarget(ctx context.Context, revision string) error {
	if p.object.Spec.HasAgent() {
		return nil
	}
	_, err := p.options.Targets.For(ctx, p.object.Namespace, &p.object.Spec)
	unusable, ok := errors.AsType[*target.Error](err)
	if !ok {
		return err
	}
	blocked, err := p.checkDependencies(ctx, revision)
	if err != nil {
		return err
	}
	return cmp.Or(blocked, &obstacle{meta.ReconciliationFailedReason, unusable.Error()})
}

// announceAbandoned says what the last run of a deleted Kustomization left behind.
func (p *pass) announceAbandoned(ctx context.Context) error {
	applied, _, err := payload(ctx, p.run, stages.AppliedSlot)
	for _, entry := range p.run.Run {
		left := entry.Stage == string(stages.Apply) && len(applied.Abandoned) > 0 || strings.HasPrefix(entry.Message, stages.LiveAbandoned)
		if left && p.ownsRun() {
			p.events.Event(p.object, corev1.EventTypeWarning, meta.PruneFailedReason, entry.Message)
		}
	}
	return err
}

// isAppliedBy reports whether an applier has the owner labels of parent. To
// render one is not enough to read its runs: it may be another tenant's.
func (a access) isAppliedBy(ctx context.Context, name kindName, parent string) bool {
	child := newApplier(name.kind)
	if a.client.Get(ctx, name.ObjectKey, child) != nil {
		return false
	}
	owner, found := ParentOf(child)
	return found && owner.String() == parent
}
