package audit

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/store"
)

// Runs yields every kept run of the objects that match filter, in the order in which they
// ended, and then the unfinished runs. Runs that start meanwhile are left out. It stops after an error.
func Runs(ctx context.Context, log *store.Log, filter bus.Key) iter.Seq2[store.Run, error] {
	return func(yield func(store.Run, error) bool) {
		newest, err := log.Head(ctx, filter)
		if err != nil {
			yield(nil, err)
			return
		}
		open := map[string]store.Run{}
		for entry, err := range log.Events(ctx, filter, 0) {
			if err != nil {
				yield(nil, err)
				return
			}
			if entry.Sequence > newest.Sequence {
				break
			}
			if entry.Stage != store.Start && open[entry.Run] == nil {
				continue // retention has dropped its start
			}
			open[entry.Run] = append(open[entry.Run], entry)
			if run := open[entry.Run]; entry.Ended() {
				delete(open, entry.Run)
				if !yield(run, nil) {
					return
				}
			}
		}
		for _, run := range slices.SortedFunc(maps.Values(open), byStart) {
			if !yield(run, nil) {
				return
			}
		}
	}
}

func byStart(a, b store.Run) int { return cmp.Compare(a.First().Sequence, b.First().Sequence) }
