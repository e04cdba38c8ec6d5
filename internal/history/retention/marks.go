package retention

import (
	"context"
	"hash/maphash"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// marks is the set of payloads that some events need. It holds hashes in place of digests, since a store may have millions.
type marks struct {
	content *lossTolerant
	// added, if set, is called once with the hash of each digest of the set.
	added func(hash uint64)

	seeds [2]maphash.Seed
	// A false match in needed only keeps a payload until the next collection, which has other seeds.
	needed map[uint64]struct{}
	// opened has the payloads that name others. A false match would lose those, so its hashes are longer. It is
	// separate from needed, since a user's file may have the same bytes as such a payload.
	opened map[[2]uint64]struct{}
}

func newMarks(content stages.Content) *marks {
	return &marks{
		content: &lossTolerant{Content: content},
		seeds:   [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()},
		needed:  map[uint64]struct{}{},
		opened:  map[[2]uint64]struct{}{},
	}
}

func (m *marks) hash(digest string) uint64 { return maphash.String(m.seeds[0], digest) }

func (m *marks) has(digest string) bool {
	_, found := m.needed[m.hash(digest)]
	return found
}

func (m *marks) addEvent(ctx context.Context, entry store.Entry) error {
	for slot, digest := range entry.Payloads {
		if err := m.add(ctx, stages.Reference{Slot: slot, Digest: digest}); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (m *marks) add(ctx context.Context, ref stages.Reference) error {
	if ref.Digest == "" {
		return nil
	}
	if !m.has(ref.Digest) {
		m.needed[m.hash(ref.Digest)] = struct{}{}
		if m.added != nil {
			m.added(m.hash(ref.Digest))
		}
	}
	key := [2]uint64{maphash.Comparable(m.seeds[0], ref), maphash.Comparable(m.seeds[1], ref)}
	if _, isOpened := m.opened[key]; isOpened || ref.IsUserContent() {
		return nil
	}
	readsBefore := m.content.reads
	nested, err := ref.Nested(ctx, m.content)
	if m.content.reads > readsBefore {
		m.opened[key] = struct{}{}
	}
	for i := 0; i < len(nested) && err == nil; i++ {
		err = m.add(ctx, nested[i])
	}
	return err
}

// lossTolerant treats a lost payload as empty, since otherwise one loss would stop all collection.
// That is safe, because a run that stores a lost tree again also stores its files.
type lossTolerant struct {
	stages.Content
	reads int
	lost  []string
}

func (c *lossTolerant) Get(ctx context.Context, digest string) ([]byte, error) {
	c.reads++
	value, err := c.Content.Get(ctx, digest)
	if store.Lost(err) {
		c.lost = append(c.lost, digest)
		return []byte("null"), nil
	}
	return value, err
}
