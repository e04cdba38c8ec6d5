package drift

import (
	"net/http"
	"slices"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Untouched returns those of a Kustomization's rendered objects that the watch
// vouches for: they exist, nothing about them is suspect, and their watch has
// had no trouble since they were checked. No apply may have come after the last of
// this Kustomization either, as that of a stalled worker could.
func (w *Watcher) Untouched(name types.NamespacedName, checked, applied time.Time) map[kustomizev1.ResourceRef]bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	untouched := map[kustomizev1.ResourceRef]bool{}
	if o := w.owners[name]; o != nil {
		for _, object := range o.objects {
			if object.caughtUp && !object.patched && object.suspicion == nil && object.stream.failedAt.Before(checked) && object.appliedBy(applied) {
				untouched[object.reference] = true
			}
		}
	}
	return untouched
}

// appliedBy reports whether the object exists, and was last changed by an apply at the given time or before.
func (o *watched) appliedBy(then time.Time) bool {
	live := o.current()
	return live != nil && slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return isApplier(entry) && entry.Time != nil && !entry.Time.After(then)
	})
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
