package engine

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// Reusing returns the plan with an earlier render in place of the stages that would make one.
// Rendered is the event that holds the render. The plan's own inputs win over that run's.
func (p Plan) Reusing(rendered store.Entry) Plan {
	inputs := stages.NewPayloads(p.Inputs.Content, rendered.Payloads)
	maps.DeleteFunc(inputs.Digests, func(slot, _ string) bool {
		return stages.TraitsOf(slot).Has(stages.PerRun | stages.Intermediate)
	})
	maps.Copy(inputs.Digests, p.Inputs.Digests)
	p.Inputs = inputs
	p.Reuses = rendered.Run
	if gate := slices.Index(p.Route, stages.Gate); gate >= 0 {
		p.Route = p.Route[gate:]
	}
	return p
}

// ReuseIfUnaffected is [Plan.Reusing] for a plan that differs from an earlier run only in
// its artifact. It reports false, and returns the plan as it is, unless none of the files
// that the earlier render read has changed.
func (e *Engine) ReuseIfUnaffected(ctx context.Context, plan Plan, rendered store.Entry) (_ Plan, reused bool, err error) {
	earlier := e.Payloads(rendered)
	if rendered.Outcome != store.Succeeded || !hasCompleteReads(earlier) || !differsOnlyInSource(plan.Inputs, earlier) {
		return plan, false, nil
	}
	source, err := stages.SourceSlot.Get(ctx, plan.Inputs)
	if err != nil || source.Artifact == nil {
		return plan, false, err
	}
	reads, readsErr := stages.ReadsSlot.Get(ctx, earlier)
	before, beforeErr := stages.ReadTree(ctx, earlier)
	after, afterErr := stages.GetTree(ctx, earlier.Content, source.Artifact.Tree)
	err = errors.Join(readsErr, beforeErr, afterErr)
	if store.Lost(err) {
		return plan, false, nil
	}
	if err != nil || !reads.Unchanged(before, after) {
		return plan, false, err
	}
	reusing := plan.Reusing(rendered)
	stages.TreeSlot.Refer(reusing.Inputs, source.Artifact.Tree)
	if !stages.SourceOriginSlot.IsSet(plan.Inputs) {
		stages.SourceOriginSlot.Clear(reusing.Inputs) // it was the earlier artifact's
	}
	return reusing, true, nil
}

// ReuseIfSame is [Plan.Reusing] for a plan with the very inputs of a render by this version of Sluice.
// It returns any other plan as it is.
func (e *Engine) ReuseIfSame(plan Plan, rendered store.Entry) Plan {
	earlier := e.Payloads(rendered)
	sameInputs := stages.SourceSlot.Equal(plan.Inputs, earlier) && differsOnlyInSource(plan.Inputs, earlier)
	sameVersion := rendered.Writer.Sluice == e.writer.Sluice
	if rendered.Outcome != store.Succeeded || !hasCompleteReads(earlier) || !sameInputs || !sameVersion {
		return plan
	}
	return plan.Reusing(rendered)
}

// hasCompleteReads reports whether a render's reads list all that it depends on. They
// do not for a render that stopped early, for a chart, or for remote bases, which may have moved.
func hasCompleteReads(render *stages.Payloads) bool {
	return stages.ObjectsSlot.IsSet(render) && stages.ReadsSlot.IsSet(render) &&
		!stages.ValuesSlot.IsSet(render) && !stages.RemotesSlot.IsSet(render)
}

func differsOnlyInSource(a, b *stages.Payloads) bool {
	return stages.SpecSlot.Equal(a, b) && stages.OriginsSlot.Equal(a, b) && stages.VariablesSlot.Equal(a, b) &&
		stages.OwnerSlot.Equal(a, b) && stages.CredentialsSlot.Equal(a, b)
}
