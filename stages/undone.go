package stages

import (
	"context"

	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// Undone has the edits that an apply has undone, by [kubeobj.ObjectName]. Its values are the cluster's, unmasked.
type Undone map[string]UndoneEdit

// UndoneEdit is how an object differed from its render.
type UndoneEdit struct {
	// Manager is the field manager of the edit, if the API server recorded one.
	Manager string `json:"manager,omitempty"`
	// Changes lead from the edited object to the repaired one.
	Changes []jsondoc.Change `json:"changes"`
}

// PutApplied fills [AppliedSlot] and, if any edit was undone, [UndoneSlot].
func PutApplied(ctx context.Context, payloads *Payloads, applied Applied, undone Undone) error {
	if err := AppliedSlot.Put(ctx, payloads, applied); err != nil || len(undone) == 0 {
		return err
	}
	return UndoneSlot.Put(ctx, payloads, undone)
}
