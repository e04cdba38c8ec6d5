package exclusive

import (
	"fmt"
	"slices"
	"strings"
	"time"

	fluxelection "github.com/fluxcd/pkg/runtime/leaderelection"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"

	"github.com/sluice-gitops/sluice/internal/controller"
)

const (
	// storeLease is the name of the Lease that says which store a cluster is reconciled from.
	storeLease = "sluice-store"
	// hostAnnotation, on that Lease, names the process that renews it.
	hostAnnotation = "sluice.gitops/host"
	// fluxSuffix follows a Flux controller's name in the name of its leader-election Lease.
	fluxSuffix = "-leader-election"
)

// leaseName adds a hash of the selector, if there is one, as Flux does for its shards.
func leaseName(base string, scope controller.Scope) string {
	if scope.Selector == nil || scope.Selector.Empty() {
		return base
	}
	return fluxelection.GenerateID(base, scope.Selector.String())
}

// LeaseName returns the name of the Lease that a store holds for the objects in scope.
func LeaseName(scope controller.Scope) string { return leaseName(storeLease, scope) }

// StoreLeases returns the Leases that the stores for objects in scope hold, or have held.
func StoreLeases(leases []coordinationv1.Lease, scope controller.Scope) []coordinationv1.Lease {
	return slices.DeleteFunc(slices.Clone(leases), func(lease coordinationv1.Lease) bool { return !overlaps(lease.Name, storeLease, scope) })
}

// overlaps reports whether a Lease is that of base's controller, for objects that are in scope too.
// Two different selectors are taken to divide the objects.
func overlaps(lease, base string, scope controller.Scope) bool {
	own := leaseName(base, scope)
	selectsAll := own == base
	isShard := strings.HasPrefix(lease, base+"-")
	if selectsAll && isShard {
		return true
	}
	return lease == base || lease == own
}

// replacedControllers returns the controllers of Flux whose work is in scope.
func replacedControllers(scope controller.Scope) []string {
	names := []string{"kustomize-controller"}
	if !scope.FluxSources {
		names = append(names, "source-controller")
	}
	if scope.Helm {
		names = append(names, "helm-controller")
	}
	return names
}

// rivalOf describes the reconciler that holds a Lease, or returns "" if that reconciler is no rival at now.
func rivalOf(lease *coordinationv1.Lease, scope controller.Scope, storeID string, now time.Time) string {
	holder := ptr.Deref(lease.Spec.HolderIdentity, "")
	duration := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
	if holder == "" || lease.Spec.RenewTime == nil || now.After(lease.Spec.RenewTime.Add(duration)) {
		return ""
	}
	where := fmt.Sprintf("(Lease %s/%s)", lease.Namespace, lease.Name)
	if holder != storeID && overlaps(lease.Name, storeLease, scope) {
		return fmt.Sprintf("sluice serve with another store on %s %s", lease.Annotations[hostAnnotation], where)
	}
	for _, name := range replacedControllers(scope) {
		if overlaps(lease.Name, name+fluxSuffix, scope) {
			return fmt.Sprintf("Flux's %s, as %s %s", name, holder, where)
		}
	}
	return ""
}
