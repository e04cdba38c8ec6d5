package replay

import (
	"cmp"
	"context"
	"fmt"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// difference returns a difference at this step, with no details yet.
func (c comparison) difference() *Difference {
	difference := &Difference{Stage: string(c.Name)}
	if len(c.report.Changed) > 0 {
		difference.Payload = c.report.Changed[0]
	}
	return difference
}

// compareObjects compares the objects as the traces show them after this step. It returns nil if they are equal.
func (c comparison) compareObjects(ctx context.Context, content *scratch) (difference *Difference, err error) {
	if len(c.report.Changed) == 0 {
		return nil, nil
	}
	err = recovering("reading the record", func() error {
		var then, now provenance.Run
		thenErr := then.Load(ctx, stages.NewPayloads(partialContent{content}, c.recorded))
		nowErr := now.Load(ctx, stages.NewPayloads(partialContent{content}, c.state))
		if err := cmp.Or(thenErr, nowErr); err != nil {
			return err
		}
		if change, found := diff.FirstDivergence(&then, &now); found {
			difference = c.difference()
			difference.Change = &change
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.Name, err)
	}
	return difference, nil
}

// locate describes a result slot that differs. It names the field of an object, or else the field of the payload.
func (c comparison) locate(ctx context.Context, content *scratch, slot string, then, now []byte) (*Difference, error) {
	if difference, err := c.compareObjects(ctx, content); difference != nil || err != nil {
		return difference, err
	}
	if slot == string(stages.ObjectsSlot) {
		return nil, fmt.Errorf("%s: the recorded objects do not match the recorded traces", c.Name)
	}
	secrets, err := stages.ReadSecrets(ctx, stages.NewPayloads(partialContent{content}, c.state))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.Name, err)
	}
	return &Difference{Stage: string(c.Name), Payload: slot, Within: secrets.Redact(firstField(then, now))}, nil
}

// firstField returns where two JSON objects first differ, or "" if either is not an object.
func firstField(then, now []byte) string {
	before, beforeErr := jsondoc.Document(then)
	after, afterErr := jsondoc.Document(now)
	if changes := jsondoc.Diff(before, after); beforeErr == nil && afterErr == nil && len(changes) > 0 {
		return changes[0].Field
	}
	return ""
}
