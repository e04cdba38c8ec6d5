package engine

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/sluice-gitops/sluice/internal/engine/archive"
	"github.com/sluice-gitops/sluice/internal/stages"
)

// Reach calls visit with the digest of every payload that a run's slots need,
// nested ones too, and perhaps more than once. It reads a payload only if its
// slot's type can name others, and visit has returned true. Users' content is
// never searched, so a file cannot name another tenant's payload.
//
// Reach goes on past a payload that it cannot read, and returns all such errors.
func Reach(ctx context.Context, payloads *stages.Payloads, visit func(digest string) (descend bool)) error {
	return walk(ctx, payloads, func(ref reference) bool { return visit(ref.digest) })
}

// Needs is the payloads that many runs need. It reads each of them once at most.
// The zero value is empty.
type Needs struct {
	digests map[string]bool
	// opened is apart from digests, since a user's file may equal a payload that names others.
	opened map[reference]bool
}

// Add adds all that [Reach] finds, and returns its errors.
func (n *Needs) Add(ctx context.Context, payloads *stages.Payloads) error {
	if n.digests == nil {
		n.digests, n.opened = map[string]bool{}, map[reference]bool{}
	}
	return walk(ctx, payloads, func(ref reference) bool {
		n.digests[ref.digest] = true
		if ref.slot == plainContent || n.opened[ref] {
			return false
		}
		n.opened[ref] = true
		return true
	})
}

// Has reports whether a run that was added needs the payload.
func (n *Needs) Has(digest string) bool { return n.digests[digest] }

// reference is a payload, and the slot whose type it has.
type reference struct{ slot, digest string }

// plainContent stands for the slot of bytes that came from a user.
const plainContent = ""

func treeAt(digest string) reference { return reference{string(stages.TreeSlot), digest} }

func walk(ctx context.Context, payloads *stages.Payloads, visit func(reference) bool) error {
	var pending []reference
	for _, slot := range slices.Sorted(maps.Keys(payloads.Digests)) {
		pending = append(pending, reference{slot, payloads.Digests[slot]})
	}
	var errs []error
	for ; len(pending) > 0 && ctx.Err() == nil; pending = pending[1:] {
		if ref := pending[0]; ref.digest != "" && visit(ref) {
			named, err := ref.names(ctx, payloads.Content)
			pending, errs = append(pending, named...), append(errs, err)
		}
	}
	return errors.Join(append(errs, ctx.Err())...)
}

// names returns the payloads that r's value names. A slot whose type gains a
// digest must be listed here, or retention drops what it names.
func (r reference) names(ctx context.Context, content stages.Content) ([]reference, error) {
	switch r.slot {
	case string(stages.TreeSlot):
		return namedBy(ctx, content, r, filesOf)
	case string(stages.SourceSlot):
		return namedBy(ctx, content, r, treesOf)
	case string(stages.RemotesSlot):
		return namedBy(ctx, content, r, pinsOf)
	case string(stages.SourceDetailsSlot):
		return namedBy(ctx, content, r, func(details stages.SourceDetails) []reference { return []reference{{plainContent, details.Archive}} })
	case string(stages.LastChartSlot):
		return namedBy(ctx, content, r, func(last stages.LastChart) []reference {
			return partsOf(archive.Archive{Tree: last.Tree, Layer: last.Details.Archive})
		})
	case string(archive.Slot):
		return namedBy(ctx, content, r, partsOf)
	case string(archive.EarlierSlot):
		return namedBy(ctx, content, r, func(before archive.Earlier) []reference { return partsOf(before.Kept) })
	}
	return nil, nil
}

func namedBy[T any](ctx context.Context, content stages.Content, ref reference, list func(T) []reference) ([]reference, error) {
	value, err := stages.Slot[T](ref.slot).Get(ctx, stages.NewPayloads(content, map[string]string{ref.slot: ref.digest}))
	if err != nil {
		return nil, err
	}
	return list(value), nil
}

func filesOf(tree stages.Tree) (named []reference) {
	for _, file := range slices.Concat(tree.Files, tree.ValuesFiles) {
		named = append(named, reference{plainContent, file.Digest})
	}
	return named
}

func treesOf(source stages.Source) (named []reference) {
	var includes []stages.Include
	switch {
	case source.Artifact != nil:
		named = append(named, treeAt(source.Artifact.Tree))
	case source.Chart != nil && source.Chart.From != nil:
		named = append(named, treeAt(source.Chart.From.Tree))
	case source.Git != nil:
		includes = source.Git.Includes
	case source.Folder != nil:
		includes = source.Folder.Includes
	}
	for _, include := range includes {
		named = append(named, treeAt(include.Tree))
	}
	return named
}

func pinsOf(remotes stages.Remotes) (named []reference) {
	for _, name := range slices.Sorted(maps.Keys(remotes.Pins)) {
		named = append(named, treeAt(remotes.Pins[name].Tree))
	}
	return named
}

func partsOf(packed archive.Archive) []reference {
	return []reference{treeAt(packed.Tree), {plainContent, packed.Layer}}
}
