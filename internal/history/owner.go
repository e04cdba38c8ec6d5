package history

import (
	"context"

	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// head is what the index knows of an owner, as of one event.
type head struct {
	Owner    bus.Key `json:"owner"`
	Event    uint64  `json:"event"`
	Revision string  `json:"revision,omitempty"`
	// Commits has the terms of the earlier commits that arrived with the revision.
	Commits []string `json:"commits,omitempty"`
	// Spec is, for a HelmRelease, what gave it its spec.
	Spec specCommits `json:"spec,omitzero"`
	// Rendered and Reached are from the last [outcome] that changed the index.
	Rendered string `json:"rendered,omitempty"`
	Reached  string `json:"reached,omitempty"`
}

// ownerState is an owner's head, kept in memory so that a quiet run costs no request.
type ownerState struct {
	head store.Row[head]
	// quiet is the [endingOf] the owner's last run, if another run that ends alike would add no row.
	quiet string
}

// endingOf is equal for runs that have the same [outcome].
func endingOf(last store.Entry) string {
	slots := []string{string(stages.ObjectsSlot), string(stages.AppliedSlot), string(stages.ReleasedSlot), string(stages.TraceSlot(stages.LivePlan))}
	parts := append([]string{last.Stage, string(last.Outcome)}, last.Route...)
	for _, slot := range slots {
		parts = append(parts, last.Payloads[slot])
	}
	return fingerprint(parts)
}

// stateBefore returns the state of entry's owner. It leaves memory until entry is indexed, so a failure leaves no outdated state behind.
func (h *History) stateBefore(ctx context.Context, entry store.Entry) (ownerState, error) {
	state, found := h.progress.owners[entry.Object]
	delete(h.progress.owners, entry.Object)
	// The rows of an owner are dropped once its whole chain has been.
	if startsChain := entry.Previous == ""; found && !startsChain {
		return state, nil
	}
	row, err := store.LastRow[head](ctx, h.index, h.subject(heads, none, entry.Object, none))
	return ownerState{head: row}, err
}

// indexEvent indexes one event.
func (h *History) indexEvent(ctx context.Context, entry store.Entry) error {
	state, err := h.stateBefore(ctx, entry)
	if err != nil || state.head.Value.Event >= entry.Sequence {
		return err
	}
	if err := h.advance(ctx, &state, entry); err != nil {
		return err
	}
	h.progress.owners[entry.Object] = state
	return nil
}

// advance writes the rows of entry. The head is written last, so a crash leaves the event to be read again.
func (h *History) advance(ctx context.Context, state *ownerState, entry store.Entry) error {
	known := state.head.Value
	changed := false
	if entry.Revision != "" && (entry.Revision != known.Revision || hasNewSpec(entry, known)) {
		if err := h.claim(ctx, entry); err != nil {
			return err
		}
		if err := h.indexRevision(ctx, entry, &known); err != nil {
			return err
		}
		changed = true
	}
	hasObjects := entry.Ended() && entry.Object.Kind != fleet.Kind // a Fleet's trial renders change nothing
	if hasObjects && endingOf(entry) != state.quiet {
		wrote, err := h.indexObjects(ctx, entry, &known)
		if err != nil && !store.Lost(err) { // one damaged run must not hide all later ones
			return err
		}
		state.quiet = ""
		if !wrote && err == nil {
			state.quiet = endingOf(entry)
		}
		changed = changed || wrote
	}
	if !changed {
		return nil
	}
	if err := h.claim(ctx, entry); err != nil {
		return err
	}
	known.Owner = entry.Object
	known.Event = entry.Sequence
	return state.head.Replace(ctx, h.index, known)
}
