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
	"strconv"
	"strings"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// History reads one store. It is not safe for concurrent use, but any number of
// Histories, in any processes, can share the store.
type History struct {
	bus     *bus.Bus
	log     *store.Log
	content *store.Payloads
	trees   stages.TreeCache

	// These are set by CatchUp.
	index    *store.Index
	cursor   store.Row[cursor]
	progress progress
}

// New returns the history on b. Without content, it can only list runs, and not by revision.
func New(b *bus.Bus, content *store.Payloads) *History {
	return &History{bus: b, log: store.NewLog(b), content: content, trees: stages.CacheTrees(content)}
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
	message, err := h.bus.Next(ctx, subject, max(from, 1))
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
func startOf(entry store.Entry) uint64 { return sequenceOf(entry.Run) }

func sequenceOf(run string) uint64 {
	number, _, _ := strings.Cut(run, "-")
	sequence, _ := strconv.ParseUint(number, 10, 64)
	return sequence
}
