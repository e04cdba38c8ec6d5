package kustomization

import (
	"context"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/changepolicy"
	fleetv1 "github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/policy"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// OwnersOf implements [reconciler.Governed].
func (r *reconciliation) OwnersOf(ctx context.Context, objects kubeobj.Objects) (prune.Owners, error) {
	cluster := r.c.snapshots.take(ctx, r.object, r.run)
	owners := prune.OwnersOf(cluster, target.ClusterOf(r.object.Namespace, r.object.Spec.KubeConfig), objects)
	return owners, cluster.err
}

// Describe implements [reconciler.Governed]. A member needs no approval for the very render that its Fleet was let through
// with. The windows apply to it too, since it may wait for long after its turn has come.
func (r *reconciliation) Describe(ctx context.Context, render *policy.Render) error {
	k := r.object
	if k.Spec.Member == nil {
		return nil
	}
	f := &fleetv1.Fleet{}
	// The Fleet saves its status just before it writes a member, so the cache may lack that.
	if err := r.c.env.Live.Get(ctx, client.ObjectKey{Namespace: k.Namespace, Name: k.Spec.Member.Fleet}, f); err != nil {
		return client.IgnoreNotFound(err)
	}
	if admitted := f.Status.Admission; admitted != nil && slices.Contains(admitted.Renders, render.Digest) {
		render.Approved = true
		render.Approvals = admitted.Approvals
	}
	secret := controller.MetadataOf(controller.SecretKind)
	err := r.c.env.Client.Get(ctx, client.ObjectKey{Namespace: k.Namespace, Name: agentOf(k).Secret}, secret)
	render.Cluster = &policy.Cluster{Name: k.Spec.Member.Cluster, TimeZone: secret.GetAnnotations()[changepolicy.TimeZoneAnnotation]}
	return client.IgnoreNotFound(err)
}

// describeHealth says whether the run tries a new render, and whether that has failed its health checks. A member leaves both to its Fleet.
func describeHealth(k *api.Kustomization, run *controller.Run, state *decision.Run) {
	healthy := k.Status.HealthyRenders
	if k.Spec.Member != nil || run.IsRollback() || len(healthy) == 0 || healthy[0].Digest == stages.ObjectsSlot.Digest(run.Payloads()) {
		return
	}
	last := run.Last()
	awaitsHeldChange := strings.Contains(last.Message, api.ChangeHeldPhrase) // a rollback would take back the change that waits
	state.Unproven = run.Trigger() != decision.Retry
	state.Unhealthy = run.Failed() && last.Reason == meta.HealthCheckFailedReason && !awaitsHeldChange
}
