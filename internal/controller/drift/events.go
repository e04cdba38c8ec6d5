package drift

import (
	"maps"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// handleEvent takes one event of a watch. Before is nil for a creation, and after for a deletion.
func (w *Watcher) handleEvent(s *stream, before, after any) {
	subject := after
	if subject == nil {
		subject = before
	}
	key, err := cache.DeletionHandlingMetaNamespaceKeyFunc(subject)
	if err != nil {
		return
	}
	was, _ := before.(metav1.Object)
	is, _ := after.(metav1.Object)
	seen := suspicion{lost: &fieldpath.Set{}}
	if was != nil && is != nil && was.GetResourceVersion() != is.GetResourceVersion() {
		seen.lost = w.kind.applied(was).Difference(w.kind.applied(is))
		seen.manager = w.kind.editor(was, is, seen.lost)
		if !onlyStatusChanged(was, is) {
			// A field that was changed and changed back is no longer ours, yet needed no repair.
			seen.lost = seen.lost.Union(w.kind.foreignFields(was)).Union(w.kind.foreignFields(is))
		}
	}
	if was == nil && is != nil { // someone else may have created it, or edited it while the watch was down
		seen.lost = w.kind.foreignFields(is)
	}
	lostFields := is == nil || !seen.lost.Empty()
	edited := was == nil || is == nil || !onlyStatusChanged(was, is)
	w.mu.Lock()
	defer w.mu.Unlock()
	for o, object := range s.subscribers[key] {
		if patchTouched := object.patched && edited; lostFields || patchTouched {
			w.suspect(o, object, seen)
		}
	}
}

func onlyStatusChanged(before, after metav1.Object) bool {
	return after.GetGeneration() != 0 && before.GetGeneration() == after.GetGeneration() && before.GetUID() == after.GetUID() &&
		maps.Equal(before.GetLabels(), after.GetLabels()) && maps.Equal(before.GetAnnotations(), after.GetAnnotations())
}

// suspect is called with the lock held.
func (w *Watcher) suspect(o *owner, object *watched, seen suspicion) {
	if earlier := object.suspicion; earlier != nil {
		seen.lost = seen.lost.Union(earlier.lost)
		if seen.manager == "" {
			seen.manager = earlier.manager
		}
	}
	object.suspicion = &seen
	w.enqueue(o.name)
}

// catchUp covers the time before objects were watched, as when Sluice was not
// running. Only the times in managedFields are left to go by.
func (w *Watcher) catchUp(o *owner, s *stream, objects []*watched, since time.Time) {
	select {
	case <-s.informer.HasSyncedChecker().Done():
	case <-s.done:
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, object := range objects {
		object.caughtUp = true
		seen := suspicion{lost: &fieldpath.Set{}}
		live := object.current()
		if live != nil && !object.patched {
			// What others took from us, if anything, is among their own fields.
			for _, entry := range live.GetManagedFields() {
				if !w.kind.isApplier(entry) && entry.Subresource != "status" && entry.Time != nil && !entry.Time.Time.Before(since.Truncate(time.Second)) {
					seen.manager = entry.Manager
					seen.lost = seen.lost.Union(fieldsOf(entry))
				}
			}
			if seen.lost.Empty() {
				continue
			}
		}
		w.suspect(o, object, seen)
	}
}

// current returns the object as the watch has it now, or nil.
func (o *watched) current() metav1.Object {
	stored, _, _ := o.stream.informer.GetStore().GetByKey(o.key)
	live, _ := stored.(metav1.Object)
	return live
}
