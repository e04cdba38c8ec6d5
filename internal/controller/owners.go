package controller

import (
	"context"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// withDeletions indexes the objects that have status.deletions, all under its own name.
const withDeletions = "withDeletions"

// A wait for other owners looks again at pauses that grow between these.
const (
	firstPoll = 25 * time.Millisecond
	lastPoll  = 5 * time.Second
)

// PollAfter returns the next pause of a wait for other owners.
func PollAfter(waitingSince time.Time) time.Duration {
	return min(max(time.Since(waitingSince)/4, firstPoll), lastPoll)
}

// WatchNewOwners reconciles the objects of kind that have deletions pending, whenever an object of one
// of ownerKinds may have taken something over. No status could name the owner that will lift a hold.
func (e *Env) WatchNewOwners(ctx context.Context, mgr manager.Manager, control *builder.Builder, kind string, ownerKinds ...string) error {
	pending := func(ctx context.Context, _ client.Object) []reconcile.Request {
		return e.ListRequests(ctx, NewApplierList(kind), client.MatchingFields{withDeletions: withDeletions})
	}
	for _, ownerKind := range ownerKinds {
		if ownerKind != helmv2.HelmReleaseKind || IsServed(mgr, helmv2.GroupVersion.WithKind(ownerKind)) {
			control.Watches(NewApplier(ownerKind), handler.EnqueueRequestsFromMapFunc(pending), OnChangeOf(ownerViewOf))
		}
	}
	return mgr.GetFieldIndexer().IndexField(ctx, NewApplier(kind), withDeletions, func(object client.Object) []string {
		if ownerViewOf(object).hasDeletions {
			return []string{withDeletions}
		}
		return nil
	})
}

// ownerView changes when an owner starts or ends a run that is more than a routine check.
type ownerView struct {
	generation   int64
	readyReason  string
	request      string
	objects      int
	hasDeletions bool
}

func ownerViewOf(object client.Object) ownerView {
	owner := ApplierOf(object)
	return ownerView{
		generation:   object.GetGeneration(),
		readyReason:  Ready(owner.Object).Reason,
		request:      *owner.HandledRequest,
		objects:      len(owner.Inventory()),
		hasDeletions: *owner.Deletions != nil,
	}
}
