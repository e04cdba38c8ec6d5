package live

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/internal/fence"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// timeout bounds a stage, since a write that hung would hold back every later run.
const timeout = 2 * time.Minute

// stageFunc is the part that differs between Plan and Write. cluster acts as the Kustomization's user.
type stageFunc func(ctx context.Context, kustomization *api.Kustomization, cluster client.Client) (stages.Result, error)

// runAdmitted calls do if the job may write. A Kustomization that is being deleted and has lost its access gives
// up its claims, so that the deletion does not hang.
func runAdmitted(ctx context.Context, targets *target.Resolver, job *stages.Job, do stageFunc) (result stages.Result, err error) {
	kustomization, owner, err := fence.Admitted(ctx, targets.Own().Client, job)
	if err != nil {
		return result, err
	}
	redactor, err := stages.ReadSecrets(ctx, job.Payloads)
	if err != nil {
		return result, err
	}
	cluster, err := targets.For(ctx, job.Namespace, &kustomization.Spec)
	if err == nil && owner.Deleting {
		err = targets.CheckAccount(ctx, cluster)
	}
	var fresh client.Client
	if err == nil {
		fresh, err = cluster.Rediscover() // a target may name only its kind, whose CRD came after serve started
	}
	if err == nil {
		bounded, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		result, err = do(bounded, kustomization, fence.NewWriter(fresh, targets.Own().Client, job, kustomization))
	}
	unusable, isUnusable := errors.AsType[*target.Error](err)
	credentialsGone := isUnusable && unusable.Gone
	tenantForbidden := apierrors.IsForbidden(err) && cluster != nil && !cluster.Privileged()
	lostAccess := credentialsGone || tenantForbidden
	switch {
	case err == nil:
		return result, nil
	case errors.Is(err, stages.ErrSuperseded):
		return result, stages.ErrSuperseded
	case owner.Deleting && lostAccess:
		names := redactor.Redact(strings.Join(kubeobj.InventoryNames(kustomization.Status.LivePatched), ", "))
		left := fmt.Sprintf("%s on %s (%s)", stages.LiveAbandoned, names, redactedFailure(err, redactor))
		return stages.Result{Summary: left},
			errors.Join(editsSlot.Put(ctx, job.Payloads, nil), stages.ClaimsSlot.Put(ctx, job.Payloads, nil))
	case isUnusable:
		return result, invalid(err)
	}
	return result, redactedFailure(err, redactor)
}
