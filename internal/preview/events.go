package preview

import (
	"context"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/store"
)

// TakeEvents returns the runs so far by their ids, and drops them from the log, which
// would otherwise grow with each render. Their payloads stay. It must not overlap with Render.
func (p *Previewer) TakeEvents(ctx context.Context) (map[string]store.Run, error) {
	runs := map[string]store.Run{}
	var last uint64
	for entry, err := range p.engine.Log.Events(ctx, bus.Key{}, 1) {
		if err != nil {
			return nil, err
		}
		runs[entry.Run] = append(runs[entry.Run], entry)
		last = entry.Sequence
	}
	p.log.DropThrough(last)
	return runs, nil
}
