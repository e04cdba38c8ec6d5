package apply

import (
	"maps"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/internal/undone"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// maxUndone bounds the objects whose undone edits one run records.
const maxUndone = 200

// editRecorder notes the edits by others that an apply undoes. It compares an object as ssa has read it with the response to the write.
type editRecorder struct {
	// live has the objects that were read and may yet be written, by UID.
	live sync.Map
	// undone needs no lock, since ssa runs only its dry runs concurrently.
	undone stages.Undone
}

func (e *editRecorder) noteRead(live *unstructured.Unstructured) {
	// ssa edits the metadata of what it has read.
	copied := &unstructured.Unstructured{Object: maps.Clone(live.Object)}
	copied.Object["metadata"] = runtime.DeepCopyJSONValue(live.Object["metadata"])
	e.live.LoadOrStore(live.GetUID(), copied)
}

// noteDryRun lets go of an object that nobody else has touched.
func (e *editRecorder) noteDryRun(result *unstructured.Unstructured) {
	stored, _ := e.live.Load(result.GetUID())
	live, found := stored.(*unstructured.Unstructured)
	if found && !undone.HasOtherManagers(live, fieldManager) && len(undone.ChangedManagers(live, result)) == 0 {
		e.live.Delete(result.GetUID())
	}
}

func (e *editRecorder) noteWrite(result *unstructured.Unstructured) {
	stored, _ := e.live.LoadAndDelete(result.GetUID())
	live, found := stored.(*unstructured.Unstructured)
	if !found || len(undone.ChangedManagers(live, result)) == 0 || len(e.undone) == maxUndone {
		return
	}
	if e.undone == nil {
		e.undone = stages.Undone{}
	}
	e.undone[kubeobj.NameOf(result)] = undone.Compare(live, result, fieldManager)
}
