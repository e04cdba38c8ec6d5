package preview

import (
	"context"
	"slices"

	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// Size returns how many bytes the events and payloads take.
func (p *Previewer) Size(ctx context.Context) (int64, error) {
	usage, err := p.engine.Bus.Usage(ctx)
	return usage.Used, err
}

// FreePayloads drops the payloads that neither the kept events nor the next render need. It must
// follow [Previewer.TakeEvents], and overlap neither with Render nor with the use of a run that is not kept.
func (p *Previewer) FreePayloads(ctx context.Context, kept []store.Entry) error {
	var needs engine.Needs
	for _, entry := range kept {
		if err := needs.Add(ctx, p.engine.Payloads(entry)); err != nil {
			return err
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, digest := range p.answers {
		answers := p.engine.NewPayloads()
		stages.AnswersSlot.Refer(answers, digest)
		if err := needs.Add(ctx, answers); err != nil {
			return err
		}
	}
	held, err := p.engine.Content.List(ctx)
	if err != nil {
		return err
	}
	unneeded := slices.DeleteFunc(held, func(payload store.Held) bool { return needs.Has(payload.Digest) })
	noWriterToWaitFor := func(context.Context) (func(string) bool, error) { return needs.Has, nil }
	for batch := range slices.Chunk(unneeded, store.MaxSweep) {
		if _, err := p.engine.Content.Collect(ctx, batch, noWriterToWaitFor); err != nil {
			return err
		}
	}
	return nil
}
