package engine

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/sluice-gitops/sluice/internal/stages"
	"github.com/sluice-gitops/sluice/internal/store"
)

// Reuse returns inputs together with the outputs of an earlier render, if rendering
// them would give just those: only their artifact is another, and it agrees with
// the earlier one in all that the render read. Remote bases may have moved, so a
// render with any is never reused. Nor is a chart's, whose reads are not noted, or one whose record is damaged.
func (e *Engine) Reuse(ctx context.Context, rendered store.Entry, inputs *stages.Payloads) (_ *stages.Payloads, reusable bool, err error) {
	then := e.Payloads(rendered)
	differs := func(slot string) bool { return then.Digests[slot] != inputs.Digests[slot] }
	finished := rendered.Outcome == store.Succeeded && stages.ObjectsSlot.Digest(then) != "" // else its reads are only a part
	if !finished || stages.ValuesSlot.Digest(then) != "" || stages.ReadsSlot.Digest(then) == "" || stages.RemotesSlot.Digest(then) != "" ||
		slices.ContainsFunc([]string{string(stages.SpecSlot), string(stages.OriginsSlot), string(stages.VariablesSlot), string(stages.OwnerSlot)}, differs) {
		return nil, false, nil
	}
	source, err := stages.SourceSlot.Get(ctx, inputs)
	if err != nil || source.Artifact == nil {
		return nil, false, err
	}
	reads, readsErr := stages.ReadsSlot.Get(ctx, then)
	before, beforeErr := stages.ReadTree(ctx, then)
	after, afterErr := stages.GetTree(ctx, then.Content, source.Artifact.Tree)
	if err := errors.Join(readsErr, beforeErr, afterErr); store.Lost(err) {
		return nil, false, nil
	} else if err != nil || !reads.Agree(before, after) {
		return nil, false, err
	}
	reuse := stages.NewPayloads(inputs.Content, then.Digests)
	maps.DeleteFunc(reuse.Digests, func(slot, _ string) bool { return !stages.IsRenderOutput(slot) })
	maps.Copy(reuse.Digests, inputs.Digests)
	stages.TreeSlot.Refer(reuse, source.Artifact.Tree)
	return reuse, true, nil
}
