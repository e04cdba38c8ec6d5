package engine

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/sluice-gitops/sluice/stages"
)

// Reach calls visit with the digest of every payload that a run's slots need, including nested ones. A
// digest may be visited more than once. Reach reads a payload only if its slot's type can hold
// digests, and visit has returned true. It never searches users' files, so a file cannot name another
// tenant's payload.
//
// Reach continues past a payload that it cannot read, and returns all such errors.
func Reach(ctx context.Context, payloads *stages.Payloads, visit func(digest string) (descend bool)) error {
	return walk(ctx, payloads, func(ref stages.Reference) bool { return visit(ref.Digest) })
}

// Needs is the set of payloads that some runs need. It reads each payload at most once. The zero value is empty.
type Needs struct {
	// Added, if set, is called once with each digest of the set.
	Added func(digest string)

	digests map[string]bool
	// opened is separate from digests, since a user's file may have the same bytes as a payload that holds digests.
	opened map[stages.Reference]bool
}

// Add adds all that [Reach] finds, and returns its errors.
func (n *Needs) Add(ctx context.Context, payloads *stages.Payloads) error {
	if n.digests == nil {
		n.digests = map[string]bool{}
		n.opened = map[stages.Reference]bool{}
	}
	return walk(ctx, payloads, func(ref stages.Reference) bool {
		if n.Added != nil && !n.digests[ref.Digest] {
			n.Added(ref.Digest)
		}
		n.digests[ref.Digest] = true
		if ref.IsUserContent() || n.opened[ref] {
			return false
		}
		n.opened[ref] = true
		return true
	})
}

// Has reports whether a run that was added needs the payload.
func (n *Needs) Has(digest string) bool { return n.digests[digest] }

func walk(ctx context.Context, payloads *stages.Payloads, visit func(stages.Reference) bool) error {
	var pending []stages.Reference
	for _, slot := range slices.Sorted(maps.Keys(payloads.Digests)) {
		pending = append(pending, stages.Reference{Slot: slot, Digest: payloads.Digests[slot]})
	}
	var errs []error
	for ; len(pending) > 0 && ctx.Err() == nil; pending = pending[1:] {
		if ref := pending[0]; ref.Digest != "" && visit(ref) {
			named, err := ref.Nested(ctx, payloads.Content)
			pending = append(pending, named...)
			errs = append(errs, err)
		}
	}
	return errors.Join(append(errs, ctx.Err())...)
}
