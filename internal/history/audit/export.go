package audit

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"slices"

	"filippo.io/age"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/history/bundle"
	"github.com/sluice-gitops/sluice/internal/history/replay"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/store"
)

// Export is the planned content of a bundle.
type Export struct {
	store  Store
	runs   []bundle.Run
	chains [][]store.Entry
	// inClear has each payload's digest. The value is true if a run that is not sealed needs the payload.
	inClear map[string]bool
	// specs has the digests of the runs' specs.
	specs map[string]bool
}

// Export finds all that a replay of runs needs. Each object's chain goes from
// the first of its runs to the last or, with toHead, to its newest event.
func (s Store) Export(ctx context.Context, replayer *replay.Replayer, runs []store.Run, toHead bool) (*Export, error) {
	e := &Export{store: s, inClear: map[string]bool{}, specs: map[string]bool{}}
	runs = slices.CompactFunc(slices.SortedFunc(slices.Values(runs), byStart), func(a, b store.Run) bool { return byStart(a, b) == 0 })
	byObject := map[bus.Key][]store.Run{}
	for _, run := range runs {
		byObject[run.First().Object] = append(byObject[run.First().Object], run)
	}
	for _, object := range slices.SortedFunc(maps.Keys(byObject), compareKeys) {
		chains, err := s.segments(ctx, byObject[object], toHead)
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

// segments returns the events that link one object's runs together. A run before
// retention's checkpoint is a segment of its own. A broken chain is an error, so that it is never signed.
func (s Store) segments(ctx context.Context, runs []store.Run, toHead bool) (segments [][]store.Entry, err error) {
	object := runs[0].First().Object
	checked, checkpoint, err := s.chain(ctx, object)
	for pass := 1; err == nil && len(checked.problems) > 0 && pass < maxPasses; pass++ { // retention may be dropping runs
		checked, checkpoint, err = s.chain(ctx, object)
	}
	if err != nil {
		return nil, err
	}
	if len(checked.problems) > 0 {
		return nil, fmt.Errorf("the chain of %s is broken: %s; sluice verify says more", object, checked.problems[0].Message)
	}
	from := -1
	to := 0
	for _, run := range runs {
		at, kept := slices.BinarySearchFunc(checked.intact, run.First().Sequence, func(entry store.Entry, sequence uint64) int { return cmp.Compare(entry.Sequence, sequence) })
		switch {
		case !kept:
			return nil, fmt.Errorf("retention is dropping the run %s: leave it out, or try again after serve's next trim", run.First().Run)
		case run.First().Sequence <= checkpoint.Sequence:
			segments = append(segments, run)
		case from < 0:
			from = at
		}
		to = at + len(run)
	}
	if toHead {
		to = len(checked.intact)
	}
	if from >= 0 {
		segments = append(segments, checked.intact[from:to])
	}
	return segments, nil
}

func (e *Export) add(ctx context.Context, replayer *replay.Replayer, run store.Run) error {
	needs, withheld := disclosed(run)
	reads, err := replayer.Reads(ctx, run)
	if err != nil {
		return err
	}
	why, err := whySealed(ctx, e.store.Content, run, reads)
	if err != nil {
		return err
	}
	if tree := run.Last().Payloads[string(stages.TreeSlot)]; slices.Contains(needs, tree) {
		parts, err := stages.TreeParts(ctx, e.store.Content, tree) // a run that renders nothing again reads none
		if err != nil {
			return err
		}
		needs = append(needs, parts...)
	}
	logs, err := commitLogs(ctx, e.store.Content, run)
	if err != nil {
		return err
	}
	for _, digest := range slices.Concat(needs, reads, logs) {
		e.inClear[digest] = e.inClear[digest] || why == ""
	}
	for _, entry := range run {
		e.specs[entry.Payloads[string(stages.SpecSlot)]] = true
	}
	e.runs = append(e.runs, bundle.Run{ID: run.First().Run, Object: run.First().Object, Sealed: why, Withheld: withheld})
	return nil
}

// commitLogs returns the digests of the commit logs of a run's source and of its parent's, as far as the store has them.
func commitLogs(ctx context.Context, content stages.Content, run store.Run) (digests []string, err error) {
	payloads := stages.NewPayloads(content, run.Last().Payloads)
	source, _ := stages.SourceSlot.Get(ctx, payloads) // either may be empty, and a loss fails the export later
	ofSpec, _ := stages.SpecSourceSlot.Get(ctx, payloads)
	for _, digest := range []string{cmp.Or(source.Artifact, &filetree.Artifact{}).Commits, ofSpec.Commits} {
		if digest == "" {
			continue
		}
		if _, err := content.Get(ctx, digest); err == nil {
			digests = append(digests, digest)
		} else if !store.Lost(err) {
			return nil, err
		}
	}
	return digests, nil
}

// NeedsKey reports whether any run is sealed.
func (e *Export) NeedsKey() bool {
	return slices.ContainsFunc(e.runs, func(run bundle.Run) bool { return run.Sealed != "" })
}

// Write writes the bundle, and encrypts its sealed runs to recipients.
func (e *Export) Write(ctx context.Context, out io.Writer, key ed25519.PrivateKey, recipients []*age.X25519Recipient) (bundle.Manifest, error) {
	writer := bundle.NewWriter(out, e.runs, recipients)
	for _, chain := range e.chains {
		if err := writer.AddChain(chain); err != nil {
			return bundle.Manifest{}, err
		}
	}
	blindingKey := []byte(rand.Text())
	for _, digest := range slices.Sorted(maps.Keys(e.inClear)) {
		value, err := e.store.Content.Get(ctx, digest)
		if err == nil && e.specs[digest] {
			value, err = blindPlugins(value, blindingKey)
		}
		if err == nil {
			err = writer.AddPayload(digest, value, !e.inClear[digest])
		}
		if err != nil {
			return bundle.Manifest{}, err
		}
	}
	return writer.Sign(key)
}
