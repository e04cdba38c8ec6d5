package audit

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/store"
)

// maxLost bounds the lost payloads that are reported for one object, since looking for each takes a second.
const maxLost = 10

// payloadCheck reads each payload of a store once.
type payloadCheck struct {
	content stages.Content
	intact  map[string]bool
	lost    map[string]loss
	// complete has the slot values that are readable, with all the payloads that they name.
	complete map[slotValue]bool
}

type slotValue struct{ slot, digest string }

// loss is why a payload could not be read. A run after the sequence seen may have stored it again.
type loss struct {
	cause error
	seen  uint64
}

func newPayloadCheck(content stages.Content) *payloadCheck {
	return &payloadCheck{content: content, intact: map[string]bool{}, lost: map[string]loss{}, complete: map[slotValue]bool{}}
}

func (c *payloadCheck) count() int { return len(c.intact) + len(c.lost) }

// check names each lost payload of one object's events once, with the first event that needs it.
func (c *payloadCheck) check(ctx context.Context, entries []store.Entry) (problems []Problem, err error) {
	named := map[string]bool{}
	for _, entry := range entries {
		for _, slot := range slices.Sorted(maps.Keys(entry.Payloads)) {
			lost, err := c.lostBelow(ctx, slot, entry.Payloads[slot], entries[len(entries)-1].Sequence)
			if err != nil {
				return nil, err
			}
			for _, digest := range lost {
				if !named[digest] {
					named[digest] = true
					problems = append(problems, c.describe(ctx, entry, slot, digest))
				}
			}
			if len(problems) >= maxLost {
				return append(problems, problemAt(AlteredOrMissing, entry, "so many payloads are lost that the rest of this object's were not checked")), nil
			}
		}
	}
	return problems, nil
}

// lostBelow returns the lost payloads among a slot's value and those that the value names.
func (c *payloadCheck) lostBelow(ctx context.Context, slot, digest string, seen uint64) (lost []string, err error) {
	if c.complete[slotValue{slot, digest}] {
		return nil, nil
	}
	var storeErr error
	reachErr := engine.Reach(ctx, stages.NewPayloads(c.content, map[string]string{slot: digest}), func(digest string) bool {
		if storeErr == nil && len(lost) < maxLost {
			storeErr = c.read(ctx, digest, seen)
			if storeErr == nil && !c.intact[digest] {
				lost = append(lost, digest)
			}
		}
		return c.intact[digest]
	})
	if isLoss(reachErr) {
		// A payload that was readable is gone. Retention has dropped it, or else the next pass reports it.
		clear(c.intact)
		return c.lostBelow(ctx, slot, digest, seen)
	}
	c.complete[slotValue{slot, digest}] = len(lost) == 0
	return lost, errors.Join(storeErr, reachErr)
}

// read sorts a payload into intact or lost. It returns an error only if the store fails.
func (c *payloadCheck) read(ctx context.Context, digest string, seen uint64) error {
	if c.intact[digest] || c.lost[digest].seen >= seen {
		return nil
	}
	_, err := c.content.Get(ctx, digest)
	switch {
	case err == nil:
		c.intact[digest] = true
		delete(c.lost, digest)
	case isLoss(err):
		c.lost[digest] = loss{err, seen}
	default:
		return err
	}
	return nil
}

// isLoss also counts a wrong key as damage, since the rest of the store opened with this key.
func isLoss(err error) bool {
	return store.Lost(err) || errors.Is(err, store.ErrWrongKey)
}

func (c *payloadCheck) describe(ctx context.Context, entry store.Entry, slot, digest string) Problem {
	kind := Altered
	cause := c.lost[digest].cause
	what := "the " + slot
	if errors.Is(cause, store.ErrNoPayload) {
		kind = Missing
	}
	if digest != entry.Payloads[slot] {
		what = "a part of the " + slot
		payloads := stages.NewPayloads(c.content, map[string]string{slot: entry.Payloads[slot]})
		if source, _ := stages.SourceSlot.Get(ctx, payloads); source.Artifact != nil && source.Artifact.Tree != digest {
			stages.TreeSlot.Refer(payloads, source.Artifact.Tree)
		}
		tree, _ := stages.ReadTree(ctx, payloads) // the tree only adds the file's name
		if i := slices.IndexFunc(tree.Files, func(file filetree.File) bool { return slices.Contains(file.Digests(), digest) }); i >= 0 {
			what = "the file " + tree.Files[i].Path
		}
	}
	problem := problemAt(kind, entry, "%s of %s: %v", what, describe(entry), cause)
	problem.Payload = digest
	return problem
}
