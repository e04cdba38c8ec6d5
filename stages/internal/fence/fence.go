// Package fence keeps a superseded run from writing to a cluster. A stage calls [Admitted] before it starts, and
// then writes through the client from [NewWriter], or calls [Check] before each write.
package fence

import (
	"cmp"
	"context"
	"fmt"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages"
)

// Owner is a kind whose status names the one run that may write.
type Owner interface {
	*api.Kustomization | *api.HelmRelease
	client.Object
}

// Admitted returns the live Kustomization if its status names this run as the one that may write. The log cannot
// decide that, since a restored backup delivers old work again.
func Admitted(ctx context.Context, cluster client.Reader, job *stages.Job) (*api.Kustomization, stages.Owner, error) {
	return admitted[*api.Kustomization](ctx, cluster, job)
}

// AdmittedRelease is [Admitted] for a HelmRelease.
func AdmittedRelease(ctx context.Context, cluster client.Reader, job *stages.Job) (*api.HelmRelease, stages.Owner, error) {
	return admitted[*api.HelmRelease](ctx, cluster, job)
}

func admitted[T Owner](ctx context.Context, cluster client.Reader, job *stages.Job) (T, stages.Owner, error) {
	owner, err := stages.OwnerSlot.Get(ctx, job.Payloads)
	if err != nil {
		return nil, owner, err
	}
	live, err := getAdmitting[T](ctx, cluster, job, owner.UID, cmp.Or(owner.Repairs, job.Run))
	switch {
	case err != nil:
	case live.GetGeneration() == owner.Generation: // even if it is suspended: only a rollback starts then
	case stateOf(live).suspended:
		err = superseded(live, "is suspended")
	default:
		err = superseded(live, "has changed")
	}
	return live, owner, err
}

// NewWriter returns the client with which an admitted job writes to target.
func NewWriter(target client.Client, hub client.Reader, job *stages.Job, admitted *api.Kustomization) *Writer {
	return &Writer{Client: target, versions: map[identity]version{}, checkAdmitted: func(ctx context.Context) error {
		return Check(ctx, hub, job, admitted)
	}}
}

// Check returns an error once an admitted job may no longer write. A change of the spec does not stop an apply
// halfway, since a Kustomization may apply itself. It does stop a finalization, since the deletion policy may have
// become Orphan.
func Check[T Owner](ctx context.Context, hub client.Reader, job *stages.Job, admitted T) error {
	live, err := getAdmitting[T](ctx, hub, job, admitted.GetUID(), stateOf(admitted).admittedRun)
	if err == nil && !admitted.GetDeletionTimestamp().IsZero() && live.GetGeneration() != admitted.GetGeneration() {
		return superseded(live, "has changed")
	}
	return err
}

// getAdmitting returns the live owner if its status names the run, on whose behalf the job writes.
func getAdmitting[T Owner](ctx context.Context, cluster client.Reader, job *stages.Job, uid types.UID, run string) (T, error) {
	live, isKustomization := any(&api.Kustomization{}).(T)
	if !isKustomization {
		live, _ = any(&api.HelmRelease{}).(T)
	}
	err := cluster.Get(ctx, client.ObjectKey{Namespace: job.Namespace, Name: job.Name}, live)
	switch now := stateOf(live); {
	case apierrors.IsNotFound(err), err == nil && live.GetUID() != uid:
		err = superseded(live, "is gone")
	case err != nil:
		err = fmt.Errorf("reading the %s: %w", now.kind, err)
	case now.admittedRun != run:
		err = fmt.Errorf("%w: the %s's status does not admit this run", stages.ErrSuperseded, now.kind)
	}
	return live, err
}

// ownerState is what the fence reads of an owner.
type ownerState struct {
	kind        string
	admittedRun string
	suspended   bool
}

func stateOf(owner client.Object) (s ownerState) {
	switch owner := owner.(type) {
	case *api.HelmRelease:
		s = ownerState{helmv2.HelmReleaseKind, owner.Status.AdmittedRun, owner.Spec.Suspend}
	case *api.Kustomization:
		s = (ownerState{kind: kustomizev1.KustomizationKind, suspended: owner.Spec.Suspend})
		if owner.Status.Inventory != nil {
			s.admittedRun = owner.Status.AdmittedRun
		}
	}
	return s
}

func superseded(owner client.Object, why string) error {
	return fmt.Errorf("%w: the %s %s", stages.ErrSuperseded, stateOf(owner).kind, why)
}
