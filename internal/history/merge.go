package history

import (
	"bytes"
	"cmp"
	"compress/flate"
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/store"
)

const (
	// spansPerRow keeps a merged row well within a NATS message.
	spansPerRow = 2000
	// spansPerBatch bounds the memory of a merge.
	spansPerBatch = 50_000
)

// mergedRow is a row of the table of past revisions. It has the ended spans of one term, for any owners.
type mergedRow struct {
	// Spans is [spanColumns] as JSON, compressed with DEFLATE.
	Spans []byte `json:"spans"`
}

// spanColumns holds spans column by column. Each mark is the difference from that of the span before, since
// the spans of one commit lie close together.
type spanColumns struct {
	Owners []bus.Key  `json:"owners"`
	Marks  [4][]int64 `json:"marks"`
}

func (s *span) marks() [4]*uint64 {
	return [4]*uint64{&s.from.run, &s.from.row, &s.end.run, &s.end.row}
}

func mergeSpans(spans []span) (mergedRow, error) {
	var columns spanColumns
	var before span
	for _, s := range spans {
		columns.Owners = append(columns.Owners, s.owner)
		for i, value := range s.marks() {
			columns.Marks[i] = append(columns.Marks[i], int64(*value-*before.marks()[i]))
		}
		before = s
	}
	var compressed bytes.Buffer
	out, err := flate.NewWriter(&compressed, flate.BestCompression)
	if err == nil {
		err = errors.Join(json.NewEncoder(out).Encode(columns), out.Close())
	}
	return mergedRow{Spans: compressed.Bytes()}, err
}

func (r mergedRow) spans() (spans []span, err error) {
	var columns spanColumns
	plain, err := io.ReadAll(flate.NewReader(bytes.NewReader(r.Spans)))
	if err != nil || json.Unmarshal(plain, &columns) != nil {
		return nil, store.ErrBadIndex
	}
	var s span
	for n, owner := range columns.Owners {
		s.owner = owner
		for i, value := range s.marks() {
			*value += uint64(columns.Marks[i][n])
		}
		spans = append(spans, s)
	}
	return spans, nil
}

// mergedRows yields the spans of each merged row of a term, or of all terms. It stops after an error.
func (h *History) mergedRows(ctx context.Context, term string) iter.Seq2[store.Row[[]span], error] {
	filter := h.subject(pastRevisions, term, bus.Key{}, none)
	return func(yield func(store.Row[[]span], error) bool) {
		for from := uint64(1); ; {
			row, err := store.NextRow[mergedRow](ctx, h.index, filter, from)
			if row.Sequence == 0 && err == nil {
				return
			}
			decoded := store.Row[[]span]{Subject: row.Subject, Sequence: row.Sequence}
			if err == nil {
				decoded.Value, err = row.Value.spans()
			}
			if !yield(decoded, err) || err != nil {
				return
			}
			from = row.Sequence + 1
		}
	}
}

// MergeRevisions replaces the two rows that each owner has for a past revision by one row for all owners.
func (h *History) MergeRevisions(ctx context.Context) error {
	return h.withIndex(ctx, func() error {
		terms := map[string]*termRows{}
		ended := 0
		for row, err := range h.rows(ctx, h.subject(revisions, "", bus.Key{}, none)) {
			if err != nil {
				return err
			}
			token := strings.Split(row.Subject, ".")[1]
			if terms[token] == nil {
				terms[token] = &termRows{open: map[string]span{}, endedBefore: map[string]uint64{}}
			}
			terms[token].add(row)
			if !row.Value.Lasts {
				ended++
			}
			if ended == spansPerBatch {
				ended = 0
				if err := h.mergeTerms(ctx, terms); err != nil {
					return err
				}
			}
		}
		return h.mergeTerms(ctx, terms)
	})
}

// termRows is what a merge has read of one term.
type termRows struct {
	// open has the spans that have not ended, and endedBefore the sequence after the last row that ends one. Both are by subject.
	open        map[string]span
	endedBefore map[string]uint64
	ended       []span
	newest      uint64
}

func (t *termRows) add(row store.Row[posting]) {
	here := mark{row.Value.Run, row.Sequence}
	t.newest = row.Sequence
	s, isOpen := t.open[row.Subject]
	switch {
	case row.Value.Lasts && !isOpen:
		t.open[row.Subject] = span{owner: row.Value.Owner, from: here}
	case !row.Value.Lasts:
		if isOpen {
			s.end = here
			t.ended = append(t.ended, s)
		}
		delete(t.open, row.Subject)
		t.endedBefore[row.Subject] = row.Sequence + 1
	}
}

func (h *History) mergeTerms(ctx context.Context, terms map[string]*termRows) error {
	for token, rows := range terms {
		if err := h.mergeTerm(ctx, token, rows); err != nil {
			return err
		}
		terms[token] = &termRows{open: rows.open, endedBefore: map[string]uint64{}}
		if len(rows.open) == 0 {
			delete(terms, token)
		}
	}
	return nil
}

// mergeTerm writes the merged rows before it drops the others, so a query reads those in the opposite order.
func (h *History) mergeTerm(ctx context.Context, token string, rows *termRows) error {
	slices.SortFunc(rows.ended, func(a, b span) int { return cmp.Compare(a.from.run, b.from.run) })
	subject := string(pastRevisions) + "." + token + ".-.-.-.-." + h.token(none)
	for spans := range slices.Chunk(rows.ended, spansPerRow) {
		merged, err := mergeSpans(spans)
		if err != nil {
			return err
		}
		last, err := store.LastRow[mergedRow](ctx, h.index, subject)
		if err == nil {
			err = last.Append(ctx, h.index, merged)
		}
		if err != nil {
			return err
		}
	}
	if len(rows.open) == 0 {
		return h.index.Drop(ctx, string(revisions)+"."+token+".>", rows.newest+1)
	}
	return h.dropBefore(ctx, rows.endedBefore)
}

// dropMergedRows removes the merged rows whose spans have no kept run. Rows after the sequence last may be of owners that kept lacks.
func (h *History) dropMergedRows(ctx context.Context, kept map[bus.Key]keptRuns, last uint64) error {
	isNeeded := map[string]bool{}
	ends := map[string]uint64{}
	for row, err := range h.mergedRows(ctx, "") {
		if err != nil {
			return err
		}
		if row.Sequence > last {
			break
		}
		// Only the oldest rows of a subject can be dropped.
		isNeeded[row.Subject] = isNeeded[row.Subject] || slices.ContainsFunc(row.Value, func(s span) bool {
			runs, found := kept[s.owner]
			return found && runs.anyIn(s.from.run, s.end.run)
		})
		if !isNeeded[row.Subject] {
			ends[row.Subject] = row.Sequence + 1
		}
	}
	return h.dropBefore(ctx, ends)
}
