package history

import (
	"context"
	"errors"

	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// maxRendersBack bounds the search for the render that made a change which was applied only later.
const maxRendersBack = 16

// addCommits names the commits behind a change. They belong to earlier renders if the change was not applied at once, as with a held deletion.
func (r *changeReader) addCommits(ctx context.Context, change *Change, p posting) error {
	if change.Action == Present || change.Action == Repair || stages.RollbackSlot.IsSet(r.context.run.payloads) {
		return nil
	}
	tracer, err := r.newestTracer(ctx, func(t *commitTracer) bool { return t.before.hash(p.Object) != t.after.hash(p.Object) })
	if tracer == nil {
		return err
	}
	tracer.trace(p.Object, &change.Attribution)
	if change.Action != diff.Update || tracer.before.hash(p.Object) == p.Base.Hash {
		return nil
	}
	// Apply has skipped the object in between, so each field may have changed in another render.
	for i := range change.Fields {
		field := &change.Fields[i]
		if tracer.changesField(p.Object, field.Field) {
			continue
		}
		earlier, err := r.newestTracer(ctx, func(t *commitTracer) bool { return t.changesField(p.Object, field.Field) })
		if err != nil {
			return err
		}
		field.Commits = nil
		if earlier != nil {
			field.Commits = earlier.commitsOfField(p.Object, *field)
		}
	}
	return nil
}

// newestTracer returns the tracer of the newest two applied renders that differ as the test asks, or nil.
func (r *changeReader) newestTracer(ctx context.Context, test func(*commitTracer) bool) (*commitTracer, error) {
	for i := 0; i < len(r.context.tracers) && i < maxRendersBack; i++ {
		tracer := r.context.tracers[i]
		if test(tracer) {
			return tracer, nil
		}
		if i+1 < len(r.context.tracers) {
			continue
		}
		earlier, err := r.earlierTracer(ctx, tracer.before)
		if earlier == nil || err != nil {
			return nil, err
		}
		r.context.tracers = append(r.context.tracers, earlier)
	}
	return nil, nil
}

// earlierTracer compares the first run that applied the render of run with the last that applied another. It returns nil if there is none.
func (r *changeReader) earlierTracer(ctx context.Context, run *record) (*commitTracer, error) {
	first := run.last
	for {
		applied, err := r.LastApply(ctx, first.Object, startOf(first))
		if err != nil || applied.Sequence == 0 {
			return nil, err
		}
		if stages.ObjectsSlot.Equal(r.payloads(applied), run.payloads) {
			first = applied
			continue
		}
		before, beforeErr := r.read(ctx, applied)
		after, afterErr := r.read(ctx, first)
		if err := errors.Join(beforeErr, afterErr); store.Lost(err) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		return r.newCommitTracer(ctx, before, after)
	}
}
