package audit

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"fmt"
	"io"
	"maps"
	"slices"

	"filippo.io/age"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/history/bundle"
	"github.com/sluice-gitops/sluice/internal/history/replay"
	"github.com/sluice-gitops/sluice/store"
)

// Export is what a bundle is to hold.
type Export struct {
	store  Store
	runs   []bundle.Run
	chains [][]store.Entry
	// open says of each payload whether a run that is not sealed needs it.
	open map[string]bool
}

// Export works out what runs need to be replayed. Each object's chain goes from
// the first of its runs to the last or, with toHead, to its newest event.
func (s Store) Export(ctx context.Context, replayer *replay.Replayer, runs []store.Run, toHead bool) (*Export, error) {
	e := &Export{store: s, open: map[string]bool{}}
	runs = slices.CompactFunc(slices.SortedFunc(slices.Values(runs), byStart), func(a, b store.Run) bool { return byStart(a, b) == 0 })
	byObject := map[bus.Key][]store.Run{}
	for _, run := range runs {
		byObject[run.First().Object] = append(byObject[run.First().Object], run)
	}
	for _, object := range slices.SortedFunc(maps.Keys(byObject), compareKeys) {
		chains, err := s.stretches(ctx, byObject[object], toHead)
		if err != nil {
			return nil, err
		}
		e.chains = append(e.chains, chains...)
	}
	for _, run := range runs {
		if err := e.add(ctx, replayer, run); err != nil {
			return nil, fmt.Errorf("run %s: %w", run.First().Run, err)
		}
	}
	return e, nil
}

// stretches returns the events that tie one object's runs together. A run before
// retention's checkpoint is a stretch of its own. It lets no broken chain be signed.
func (s Store) stretches(ctx context.Context, runs []store.Run, toHead bool) (stretches [][]store.Entry, err error) {
	object := runs[0].First().Object
	checked, checkpoint, err := s.chain(ctx, object)
	for pass := 1; err == nil && len(checked.problems) > 0 && pass < maxPasses; pass++ { // retention may be at work
		checked, checkpoint, err = s.chain(ctx, object)
	}
	if err != nil {
		return nil, err
	}
	if len(checked.problems) > 0 {
		return nil, fmt.Errorf("the chain of %s is broken: %s; sluice verify says more", object, checked.problems[0].Message)
	}
	from, to := -1, 0
	for _, run := range runs {
		at, kept := slices.BinarySearchFunc(checked.sound, run.First().Sequence, func(entry store.Entry, sequence uint64) int { return cmp.Compare(entry.Sequence, sequence) })
		switch {
		case !kept:
			return nil, fmt.Errorf("retention is dropping the run %s: leave it out, or try again after serve's next trim", run.First().Run)
		case run.First().Sequence <= checkpoint.Sequence:
			stretches = append(stretches, run)
		case from < 0:
			from = at
		}
		to = at + len(run)
	}
	if toHead {
		to = len(checked.sound)
	}
	if from >= 0 {
		stretches = append(stretches, checked.sound[from:to])
	}
	return stretches, nil
}

func (e *Export) add(ctx context.Context, replayer *replay.Replayer, run store.Run) error {
	needs, withheld := disclosed(run)
	reads, err := replayer.Reads(ctx, run)
	if err != nil {
		return err
	}
	why, err := secrecy(ctx, e.store.Content, run, reads)
	if err != nil {
		return err
	}
	for _, digest := range slices.Concat(needs, reads) {
		e.open[digest] = e.open[digest] || why == ""
	}
	e.runs = append(e.runs, bundle.Run{ID: run.First().Run, Object: run.First().Object, Sealed: why, Withheld: withheld})
	return nil
}

// NeedsKey reports whether any run is sealed.
func (e *Export) NeedsKey() bool {
	return slices.ContainsFunc(e.runs, func(run bundle.Run) bool { return run.Sealed != "" })
}

// Write writes the bundle, with its sealed runs for recipients.
func (e *Export) Write(ctx context.Context, out io.Writer, key ed25519.PrivateKey, recipients []*age.X25519Recipient) (bundle.Manifest, error) {
	writer := bundle.NewWriter(out, e.runs, recipients)
	for _, chain := range e.chains {
		if err := writer.AddChain(chain); err != nil {
			return bundle.Manifest{}, err
		}
	}
	for _, digest := range slices.Sorted(maps.Keys(e.open)) {
		value, err := e.store.Content.Get(ctx, digest)
		if err == nil {
			err = writer.AddPayload(digest, value, !e.open[digest])
		}
		if err != nil {
			return bundle.Manifest{}, err
		}
	}
	return writer.Sign(key)
}
