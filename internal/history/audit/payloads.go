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

// maxLost bounds the payloads that are named for one object: looking for a missing one takes a second.
const maxLost = 10

// payloadCheck reads each payload of a store once.
type payloadCheck struct {
	content stages.Content
	sound   map[string]bool
	lost    map[string]loss
	// whole has the slots' values whose payloads are sound, nested ones too.
	whole map[[2]string]bool
}

// loss is why a payload could not be read. A run after the event seen may have stored it again.
type loss struct {
	cause error
	seen  uint64
}

func newPayloadCheck(content stages.Content) *payloadCheck {
	return &payloadCheck{content: content, sound: map[string]bool{}, lost: map[string]loss{}, whole: map[[2]string]bool{}}
}

func (c *payloadCheck) count() int { return len(c.sound) + len(c.lost) }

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
					named[digest], problems = true, append(problems, c.describe(ctx, entry, slot, digest))
				}
			}
			if len(problems) >= maxLost {
				return append(problems, problemAt(AlteredOrMissing, entry, "so many payloads are lost that the rest of this object's were not checked")), nil
			}
		}
	}
	return problems, nil
}

func (c *payloadCheck) lostBelow(ctx context.Context, slot, digest string, seen uint64) (lost []string, err error) {
	if c.whole[[2]string{slot, digest}] {
		return nil, nil
	}
	var fault error
	reachErr := engine.Reach(ctx, stages.NewPayloads(c.content, map[string]string{slot: digest}), func(digest string) bool {
		if fault == nil && len(lost) < maxLost {
			if fault = c.read(ctx, digest, seen); fault == nil && !c.sound[digest] {
				lost = append(lost, digest)
			}
		}
		return c.sound[digest]
	})
	if isLoss(reachErr) {
		// It was sound a moment ago: retention has taken it, or else the next reading names it.
		clear(c.sound)
		return c.lostBelow(ctx, slot, digest, seen)
	}
	c.whole[[2]string{slot, digest}] = len(lost) == 0
	return lost, errors.Join(fault, reachErr)
}

// read sorts a payload into sound or lost. Its error is one of the store itself.
func (c *payloadCheck) read(ctx context.Context, digest string, seen uint64) error {
	if c.sound[digest] || c.lost[digest].seen >= seen {
		return nil
	}
	_, err := c.content.Get(ctx, digest)
	switch {
	case err == nil:
		c.sound[digest] = true
		delete(c.lost, digest)
	case isLoss(err):
		c.lost[digest] = loss{err, seen}
	default:
		return err
	}
	return nil
}

// isLoss counts a wrong key, since the store has opened with the key at hand.
func isLoss(err error) bool {
	return store.Lost(err) || errors.Is(err, store.ErrWrongKey)
}

func (c *payloadCheck) describe(ctx context.Context, entry store.Entry, slot, digest string) Problem {
	kind, cause, what := Altered, c.lost[digest].cause, "the "+slot
	if errors.Is(cause, store.ErrNoPayload) {
		kind = Missing
	}
	if digest != entry.Payloads[slot] {
		what = "a part of the " + slot
		payloads := stages.NewPayloads(c.content, map[string]string{slot: entry.Payloads[slot]})
		if source, _ := stages.SourceSlot.Get(ctx, payloads); source.Artifact != nil && source.Artifact.Tree != digest {
			stages.TreeSlot.Refer(payloads, source.Artifact.Tree)
		}
		tree, _ := stages.TreeSlot.Get(ctx, payloads) // the file's name is only a courtesy
		if i := slices.IndexFunc(tree.Files, func(file filetree.File) bool { return file.Digest == digest }); i >= 0 {
			what = "the file " + tree.Files[i].Path
		}
	}
	problem := problemAt(kind, entry, "%s of %s: %v", what, describe(entry), cause)
	problem.Payload = digest
	return problem
}
