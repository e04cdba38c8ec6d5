// Package history answers questions about past runs without reading the whole
// log: by its subjects, and by an index of revisions, objects and patches.
//
// The index only says where to look. All that a query shows of a change is read
// from the runs themselves, so it cannot outlive them or disagree with them.
//
// Start at [History.Runs] and [History.Changes]. [History.CatchUp] builds the index.
package history

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// History reads one store. It is not safe for concurrent use, but any number of
// Histories, in any processes, can share the store.
type History struct {
	stream stream
	log    *store.Log
	trees  stages.TreeCache
	// bus holds the index, and content has its keys.
	bus     *bus.Bus
	content *store.Payloads
	// isBundle says that a run has only the payloads that may be exported.
	isBundle bool

	// These are set by CatchUp.
	index    *store.Index
	cursor   store.Row[cursor]
	progress progress
	// batchEnd is the last of the events that are being indexed.
	batchEnd store.Entry
}

// stream is a [bus.Bus] or a [bus.Excerpt].
type stream interface {
	store.Stream
	NextRecent(ctx context.Context, filter string, from uint64) (bus.Message, error)
}

// New returns the history on b. Without content, it can only list runs, and not by revision.
func New(b *bus.Bus, content *store.Payloads) *History {
	return &History{stream: b, log: store.NewLog(b), trees: stages.CacheTrees(content), bus: b, content: content}
}

// Payloads are those of a bundle.
type Payloads interface {
	Get(ctx context.Context, digest string) ([]byte, error)
}

type readOnly struct{ Payloads }

func (readOnly) Put(context.Context, []byte) (string, error) {
	return "", errors.New("a bundle cannot change")
}

// OfBundle returns the history of the runs in a bundle. Its index is in memory, until done is called.
func OfBundle(ctx context.Context, runs []store.Run, payloads Payloads) (_ *History, done func(), err error) {
	var records []bus.Record
	for _, entry := range slices.Concat(runs...) {
		subject := bus.Subject(entry.Object, entry.Stage, entry.Next)
		records = append(records, bus.Record{Name: subject, Message: bus.Message{Sequence: entry.Sequence, Data: entry.Stored}})
	}
	excerpt := bus.NewExcerpt(records)
	h := &History{stream: excerpt, log: store.NewLog(excerpt), trees: stages.CacheTrees(readOnly{payloads}), isBundle: true}
	key, err := store.RandomKey()
	if err == nil {
		h.bus, err = bus.InMemory(ctx)
	}
	if err != nil {
		return nil, nil, err
	}
	h.content, err = store.OpenPayloads(ctx, h.bus, key)
	if err != nil {
		h.bus.Close()
		return nil, nil, err
	}
	return h, h.bus.Close, nil
}

// Run returns the run with the given id. The number before the id's dash is enough.
func (h *History) Run(ctx context.Context, id string) (store.Run, error) { return h.log.Run(ctx, id) }

// payloads returns those of a run, as of entry.
func (h *History) payloads(entry store.Entry) *stages.Payloads {
	payloads := stages.NewPayloads(h.trees, entry.Payloads)
	if h.isBundle {
		maps.DeleteFunc(payloads.Digests, func(slot, _ string) bool { return !stages.TraitsOf(slot).Has(stages.Exported) })
	}
	return payloads
}

// optional reads a slot. One that is empty, or whose value is lost, gives the zero value.
func optional[T any](ctx context.Context, slot stages.Slot[T], payloads *stages.Payloads) (T, error) {
	value, err := slot.Get(ctx, payloads)
	if errors.Is(err, stages.ErrEmptySlot) || store.Lost(err) {
		return *new(T), nil
	}
	return value, err
}

// table is the first part of a subject of the index.
type table string

const (
	// heads has, for each owner, what is needed to tell whether its next run changes anything.
	heads table = "head"
	// revisions has a row for the run that moves an owner to a revision, and for the run that moves it away.
	revisions table = "revision"
	// pastRevisions has the rows of revisions that their owners have left, merged into one for many owners.
	pastRevisions table = "past"
	// objects has a row for each run that changed an object.
	objects table = "object"
	// patches repeats those rows under the file of each patch that changed the object.
	patches table = "patch"

	anyTable table = "*"
)

// subject returns <table>.<term>.<cluster>.<kind>.<namespace>.<name>.<item>. An
// empty part is a wildcard. The owner is the object that the runs belong to.
func (h *History) subject(t table, term string, owner bus.Key, item string) string {
	parts := []string{string(t)}
	for _, part := range []string{term, owner.Cluster, owner.Kind, owner.Namespace, owner.Name, item} {
		if part == "" {
			parts = append(parts, "*")
		} else {
			parts = append(parts, h.token(part))
		}
	}
	return strings.Join(parts, ".")
}

func (h *History) token(part string) string { return h.index.Token(h.cursor.Value.Epoch + part) }

// none fills a part of a subject that a table has no use for.
const none = "-"

// event returns the first event at or after from that matches subject, or the zero Entry.
func (h *History) event(ctx context.Context, subject string, from uint64) (store.Entry, error) {
	return decodeOrZero(h.stream.Next(ctx, subject, max(from, 1)))
}

func decodeOrZero(message bus.Message, err error) (store.Entry, error) {
	if errors.Is(err, bus.ErrNotFound) {
		return store.Entry{}, nil
	}
	if err != nil {
		return store.Entry{}, err
	}
	return store.Decode(message)
}

func starts(owner bus.Key) string { return bus.Subject(owner, store.Start, "") }

func ends(owner bus.Key) string { return bus.Subject(owner, "", store.End) }

// startOf returns the sequence of the first event of entry's run, which its id begins with.
func startOf(entry store.Entry) uint64 { return store.SequenceOf(entry.Run) }
