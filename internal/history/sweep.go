package history

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/store"
)

// keptRuns is which runs of an owner retention has kept: all from the sequence cut on, and those that start at earlier.
type keptRuns struct {
	cut     uint64
	earlier []uint64
}

// anyIn reports whether a kept run may have started in [from, end).
func (k keptRuns) anyIn(from, end uint64) bool {
	return end > k.cut || slices.ContainsFunc(k.earlier, func(run uint64) bool { return from <= run && run < end })
}

func (h *History) dropRows(ctx context.Context) error {
	before, err := h.index.Last(ctx, ">")
	if err != nil {
		return err
	}
	subjects, err := h.index.Subjects(ctx, h.subject(heads, none, bus.Key{}, none))
	if err != nil {
		return err
	}
	kept := map[bus.Key]keptRuns{}
	for _, subject := range subjects {
		row, err := store.LastRow[head](ctx, h.index, subject)
		if err == nil && row.Sequence != 0 {
			err = h.surveyOwner(ctx, row, kept)
		}
		if err != nil {
			return err
		}
	}
	ends, err := h.unneededPostings(ctx, kept, before.Sequence)
	if err == nil {
		err = h.dropBefore(ctx, ends)
	}
	if err != nil {
		return err
	}
	return h.dropMergedRows(ctx, kept, before.Sequence)
}

// surveyOwner adds an owner to kept. If the log has none of the owner's runs, it drops the owner's rows instead.
func (h *History) surveyOwner(ctx context.Context, known store.Row[head], kept map[bus.Key]keptRuns) error {
	owner := known.Value.Owner
	oldest, err := h.event(ctx, bus.Subject(owner, "", ""), 1)
	if err != nil {
		return err
	}
	if oldest.Sequence == 0 {
		return h.index.Drop(ctx, h.subject(anyTable, "", owner, ""), known.Sequence+1)
	}
	checkpoint, err := h.content.Checkpoint(ctx, owner)
	if err != nil && !store.Lost(err) {
		return err
	}
	// The runs that are kept from before the checkpoint must not keep the rows of all later runs.
	runs := keptRuns{cut: max(oldest.Sequence, checkpoint.Sequence+1)}
	for _, run := range checkpoint.Kept {
		runs.earlier = append(runs.earlier, store.SequenceOf(run.Run))
	}
	kept[owner] = runs
	return nil
}

// unneededPostings returns, by subject, the sequence before which rows may be dropped. It reads the rows of all owners
// in one pass, since NATS would load each block of the index again for each owner.
func (h *History) unneededPostings(ctx context.Context, kept map[bus.Key]keptRuns, last uint64) (map[string]uint64, error) {
	var latestCut uint64
	for _, runs := range kept {
		latestCut = max(latestCut, runs.cut)
	}
	subjects := map[string]*oldRows{}
	for row, err := range h.rows(ctx, ">") {
		if err != nil {
			return nil, err
		}
		if row.Sequence > last {
			break
		}
		name, _, _ := strings.Cut(row.Subject, ".")
		if !slices.Contains([]table{revisions, objects, patches}, table(name)) {
			continue
		}
		if row.Value.Event >= latestCut { // rows are in the order of their events
			break
		}
		runs := kept[row.Value.Owner]
		if row.Value.Event >= runs.cut {
			continue
		}
		if subjects[row.Subject] == nil {
			subjects[row.Subject] = &oldRows{kept: runs}
		}
		subjects[row.Subject].add(row)
	}
	ends := map[string]uint64{}
	for subject, rows := range subjects {
		rows.endLasting(math.MaxUint64)
		if rows.firstNeeded != 0 {
			ends[subject] = rows.firstNeeded
		}
	}
	return ends, nil
}

// oldRows takes one subject's rows from before the cut, in order, and finds how many of them no kept run needs.
type oldRows struct {
	kept keptRuns
	// firstNeeded is the sequence from which rows must stay, or 0 if all must. It is final once hasNeeded is set.
	firstNeeded uint64
	hasNeeded   bool
	// lasting is the newest row, if that stays true until the next.
	lasting mark
}

func (o *oldRows) add(row store.Row[posting]) {
	o.endLasting(row.Value.Run)
	here := mark{row.Value.Run, row.Sequence}
	if row.Value.Lasts {
		o.lasting = here
	} else {
		o.judge(here, here.run+1)
	}
}

func (o *oldRows) endLasting(end uint64) {
	if o.lasting.row != 0 {
		o.judge(o.lasting, end)
	}
	o.lasting = mark{}
}

// judge takes a row that is true of the runs from its own up to end.
func (o *oldRows) judge(row mark, end uint64) {
	o.hasNeeded = o.hasNeeded || o.kept.anyIn(row.run, end)
	if !o.hasNeeded {
		o.firstNeeded = row.row + 1
	}
}

// dropBefore drops each subject's rows before its end. It goes from old to new, so that NATS seldom loads a block twice.
func (h *History) dropBefore(ctx context.Context, ends map[string]uint64) error {
	subjects := slices.SortedFunc(maps.Keys(ends), func(a, b string) int { return cmp.Compare(ends[a], ends[b]) })
	return bus.ForEach(ctx, subjects, func(ctx context.Context, subject string) error {
		return h.index.Drop(ctx, subject, ends[subject])
	})
}
