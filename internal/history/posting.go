package history

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/store"
)

// posting is a row of the tables of revisions, objects and patches.
type posting struct {
	Owner bus.Key `json:"owner"`
	// Run is the sequence of the run's first event, and Event that of the event which the row was made from.
	Run   uint64    `json:"run"`
	Event uint64    `json:"event"`
	Time  time.Time `json:"time,omitzero"`
	// Lasts means that the row stays true after its run, until the subject's next row.
	Lasts bool `json:"lasts,omitempty"`

	Object item `json:"object,omitzero"`
	// Shown is the object's name with secrets masked.
	Shown string `json:"shown,omitempty"`
	// Version is the object as the run had it, and Base as it was last applied before.
	Version version `json:"version,omitzero"`
	Base    version `json:"base,omitzero"`
	// Applied means that Version reached the cluster. Did is apply's action.
	Applied bool   `json:"applied,omitempty"`
	Did     string `json:"did,omitempty"`
}

// item is an object of one owner.
type item struct {
	Group string `json:"group,omitempty"`
	// Name is Kind/namespace/name or Kind/name.
	Name string `json:"name"`
	// Live marks an object that the owner only patches.
	Live bool `json:"live,omitempty"`
}

// version is one state of an object. Its Hash is empty while the object is not there.
type version struct {
	Hash string `json:"hash,omitempty"`
	Run  uint64 `json:"run,omitempty"`
	// Files are those of the patches that changed the object.
	Files []string `json:"files,omitempty"`
}

// inCluster returns the version that the cluster has after the row's run.
func (p posting) inCluster() version {
	if p.Applied {
		return p.Version
	}
	return p.Base
}

// post appends a row, unless the subject has a row of the same event or a later one.
func (h *History) post(ctx context.Context, subject string, row posting) error {
	last, err := store.LastRow[posting](ctx, h.index, subject)
	if err != nil || last.Value.Event >= row.Event {
		return err
	}
	return last.Append(ctx, h.index, row)
}

// postFirst is [History.post] for a subject that is unlikely to have a row.
func (h *History) postFirst(ctx context.Context, subject string, row posting) error {
	empty := store.Row[posting]{Subject: subject}
	if err := empty.Append(ctx, h.index, row); !errors.Is(err, bus.ErrConflict) {
		return err
	}
	return h.post(ctx, subject, row)
}

// rows yields the rows that match filter, oldest first. It stops after an error.
func (h *History) rows(ctx context.Context, filter string) iter.Seq2[store.Row[posting], error] {
	return func(yield func(store.Row[posting], error) bool) {
		for from := uint64(1); ; {
			row, err := store.NextRow[posting](ctx, h.index, filter, from)
			exhausted := row.Sequence == 0 && err == nil
			if exhausted || !yield(row, err) || err != nil {
				return
			}
			from = row.Sequence + 1
		}
	}
}
