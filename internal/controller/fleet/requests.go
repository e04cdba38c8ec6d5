package fleet

import (
	"context"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	fleetv1 "github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/requests"
	"github.com/sluice-gitops/sluice/internal/controller/rollout"
	"github.com/sluice-gitops/sluice/store"
)

// noteRequests returns what status.requests must say. The status must still be the saved one, which has the clusters that are held.
func noteRequests(ctx context.Context, env *controller.Env, f *fleetv1.Fleet) []api.Request {
	noted := requests.Note(ctx, env, f, f.Status.Requests)
	for i, request := range noted {
		if request.Action != api.RemoveClustersAction || request.Subject != f.Status.RemovalCode {
			continue
		}
		noted[i].Objects = nil
		for _, cluster := range f.Status.Clusters {
			if cluster.State == fleetv1.Held {
				noted[i].Objects = append(noted[i].Objects, cluster.Name)
			}
		}
	}
	return noted
}

// RequestsFor returns the requests to a member's Fleet that have brought the member its present spec, or its deletion.
func RequestsFor(ctx context.Context, env *controller.Env, member *api.Kustomization) []store.Request {
	f := &fleetv1.Fleet{}
	name := client.ObjectKey{Namespace: member.Namespace, Name: member.Spec.Member.Fleet}
	err := env.Client.Get(ctx, name, f, client.UnsafeDisableDeepCopy)
	if err == nil && !requests.IsNoted(f, f.Status.Requests) { // the cache is behind, since the Fleet saves its status before it writes a member
		f = &fleetv1.Fleet{}
		err = env.Live.Get(ctx, name, f)
	}
	if err != nil {
		return nil
	}
	return requests.ForLog(f.Status.Requests, func(request api.Request) bool { return concerns(request, f, member) })
}

func concerns(request api.Request, f *fleetv1.Fleet, member *api.Kustomization) bool {
	membership := member.Spec.Member
	if controller.IsDeleted(member) {
		seen, _ := time.Parse(time.RFC3339, request.Time)
		return request.Action == api.RemoveClustersAction && slices.Contains(request.Objects, membership.Cluster) && !seen.Before(member.CreationTimestamp.Time)
	}
	if membership.BackTo != "" {
		return request.Action == api.RollbackAction
	}
	own := fleetv1.Rollout{ID: membership.Rollout}
	switch request.Action {
	case api.ApproveWaveAction:
		return slices.ContainsFunc(f.Status.Clusters, func(cluster fleetv1.ClusterStatus) bool {
			return cluster.Name == membership.Cluster && request.Subject == rollout.Approval(own, cluster.Wave)
		})
	case api.SkipFailureAction:
		return strings.HasPrefix(request.Subject, rollout.Approval(own, ""))
	}
	return false
}
