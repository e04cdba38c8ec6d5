package controller

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// onChangeOf passes creations, deletions, and the updates that change view.
func onChangeOf[O client.Object, V comparable](view func(O) V) builder.Predicates {
	return builder.WithPredicates(predicate.Funcs{UpdateFunc: func(update event.UpdateEvent) bool {
		before, _ := update.ObjectOld.(O)
		after, _ := update.ObjectNew.(O)
		return view(before) != view(after)
	}})
}

// charge is what an object asks of its controller.
type charge struct {
	owner stages.Owner
	// blank turns true when the status is wiped.
	blank                       bool
	selected                    bool
	rollback, approval, carried string
}

func (a access) chargeOf(object client.Object) charge {
	annotations := object.GetAnnotations()
	conditions := applierOf(object).conditions
	return charge{
		ownerOf(object), conditions != nil && len(*conditions) == 0, a.scope.selects(object),
		annotations[api.RollbackAnnotation], annotations[api.ApproveAnnotation], annotations[api.CarriedAnnotation],
	}
}

// offer is what a source shows to those that use it.
type offer struct {
	artifact        sourcespec.Tarball
	kept, suspended bool
	ready           metav1.ConditionStatus
	// reason carries the making or mending of a cycle of includes to all its members.
	reason string
}

func (a access) offerOf(object sourceObject) offer {
	source, ready := viewOf(object), readyOf(object.GetConditions())
	return offer{tarballOf(object.GetArtifact()), a.scope.keeps(source), source.suspended, ready.Status, ready.Reason}
}
