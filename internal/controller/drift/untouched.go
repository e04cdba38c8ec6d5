package drift

import (
	"net/http"
	"strings"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Untouched returns those of a Kustomization's rendered objects that the watch
// vouches for: they exist, nothing about them is suspect, and since they were checked
// nobody else has written to them and their watch has had no trouble.
// No apply may have come after the last of this Kustomization either, as that of a stalled worker could.
func (w *Watcher) Untouched(name types.NamespacedName, checked, applied time.Time) map[kustomizev1.ResourceRef]bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	untouched := map[kustomizev1.ResourceRef]bool{}
	if o := w.owners[name]; o != nil {
		for _, object := range o.objects {
			seenThroughout := object.caughtUp && object.stream.failedAt.Before(checked)
			isSuspect := object.suspicion != nil || o.repairs[object.name()].last.After(applied)
			if seenThroughout && !object.patched && !isSuspect && w.kind.isAsApplied(object.current(), checked, applied) {
				untouched[object.reference] = true
			}
		}
	}
	return untouched
}

// isAsApplied reports whether the object exists, was last changed by an apply at the time applied or before,
// and has nothing that another apply would clean up.
func (k Kind) isAsApplied(live metav1.Object, checked, applied time.Time) bool {
	if live == nil || live.GetDeletionTimestamp() != nil {
		return false
	}
	wasApplied := false
	for _, entry := range live.GetManagedFields() {
		switch {
		case k.isApplier(entry):
			wasApplied = entry.Time != nil && !entry.Time.After(applied)
		case mayBeTakenOver(entry, checked):
			return false
		}
	}
	return wasApplied
}

// mayBeTakenOver reports whether an apply might remove another manager's fields. That is no drift, since Git does not set
// them. An apply takes over from every manager whose name begins with kubectl, as Flux does, and from those that
// its worker's flags name. The controller does not know those flags, so any write since the last check counts.
func mayBeTakenOver(entry metav1.ManagedFieldsEntry, checked time.Time) bool {
	if entry.Subresource != "" {
		return false
	}
	isRecent := entry.Time == nil || !entry.Time.Time.Before(checked.Truncate(time.Second))
	return isRecent || strings.HasPrefix(entry.Manager, "kubectl")
}

// failureReporter tells of each request that fails. An informer tries again after a 429 or a refused connection, and tells no one.
type failureReporter struct {
	next   http.RoundTripper
	failed func()
}

func (n failureReporter) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := n.next.RoundTrip(request)
	if err != nil || response.StatusCode == http.StatusTooManyRequests {
		n.failed()
	}
	return response, err
}
