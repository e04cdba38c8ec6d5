package engine

import (
	"context"

	"github.com/sluice-gitops/sluice/stages"
)

// Sketch is [Engine.NewPayloads] for the inputs of a run that may never start.
// They reach the store only with an event that names them. It is for one goroutine.
func (e *Engine) Sketch() *stages.Payloads {
	return stages.NewPayloads(&draft{recent: e.recent, unstored: map[string][]byte{}}, nil)
}

// flush stores what a sketch has held back.
func flush(ctx context.Context, content stages.Content) error {
	d, isDraft := content.(*draft)
	if !isDraft {
		return nil
	}
	for digest, value := range d.unstored {
		if _, err := d.store(ctx, value); err != nil {
			return err
		}
		delete(d.unstored, digest)
	}
	return nil
}
