package history

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/store"
)

func isRepair(owner bus.Key) bool { return strings.HasSuffix(owner.Kind, store.RepairSuffix) }

// indexRepair posts a row for each object that a repair wrote. A repair brings no render of its own, so the row's
// version is also its base, and the row says nothing of later runs.
func (h *History) indexRepair(ctx context.Context, last store.Entry, outcome outcome) (changed bool, err error) {
	if !outcome.wrote() {
		return false, nil
	}
	run, err := h.read(ctx, last)
	if err != nil {
		return false, err
	}
	for _, object := range slices.SortedFunc(maps.Keys(run.objects), func(a, b item) int { return cmp.Compare(a.String(), b.String()) }) {
		if did, _ := outcome.resultFor(object, true); !writes(did) {
			continue
		}
		row, _ := run.nextRow(posting{}, object, outcome)
		row.Base = row.Version
		row.Lasts = false
		if err := h.postObject(ctx, last, row); err != nil {
			return false, err
		}
		changed = true
	}
	return changed, nil
}
