package history

import (
	"context"
	"slices"
	"time"

	"github.com/sluice-gitops/sluice/bus"
)

// maxStartsAfter bounds the search for a gap. A store loses the runs of all owners at once, so the first runs after a moment tell.
const maxStartsAfter = 128

// InGap returns some of the selected owners whose runs the log has lost at the start or the end of the query's period.
func (h *History) InGap(ctx context.Context, q Query) (owners []bus.Key, _ error) {
	for _, moment := range []time.Time{q.Since, q.Until} {
		if moment.IsZero() {
			continue
		}
		found, err := h.inGapAt(ctx, q, moment)
		if err != nil {
			return nil, err
		}
		owners = append(owners, slices.DeleteFunc(found, func(owner bus.Key) bool { return slices.Contains(owners, owner) })...)
	}
	return owners, nil
}

// inGapAt returns the owners whose first run after a moment has recorded a gap.
func (h *History) inGapAt(ctx context.Context, q Query, moment time.Time) (owners []bus.Key, _ error) {
	_, last, err := h.stream.Age(ctx)
	if err != nil {
		return nil, err
	}
	subject := starts(q.OwnerFilter())
	from, err := h.events(ctx, subject, 1, last+1).seek(moment)
	if err != nil {
		return nil, err
	}
	seen := map[bus.Key]bool{}
	for range maxStartsAfter {
		start, err := h.event(ctx, subject, from)
		if err != nil || start.Sequence == 0 {
			return owners, err
		}
		isSelected := q.MatchesOwner(start.Object) && q.matchesTarget(start.Object, start.Target)
		if start.Gap != nil && !seen[start.Object] && isSelected {
			owners = append(owners, start.Object)
		}
		seen[start.Object] = true
		from = start.Sequence + 1
	}
	return owners, nil
}
