package preview

import (
	"context"

	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// Size returns how many bytes the events and payloads take.
func (p *Previewer) Size() int64 { return p.log.Size() + p.payloads.Size() }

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
	p.payloads.DropExcept(needs.Has)
	return nil
}
