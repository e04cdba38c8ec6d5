package history

import (
	"context"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/internal/bus"
	"github.com/sluice-gitops/sluice/internal/store"
)

// shortestHash is how many digits of a hash the index goes by, as Git's shortest form has.
const shortestHash = 4

var (
	hashedRevision = regexp.MustCompile(`^(?:(.*)@)?\w+:([0-9a-f]{4,})$`)
	bareHash       = regexp.MustCompile(`^[0-9a-f]{4,}$`)
)

// splitRevision parts main@sha1:1f0c… into its name and its hash. Either can be missing.
func splitRevision(revision string) (name, hash string) {
	if parts := hashedRevision.FindStringSubmatch(revision); parts != nil {
		return parts[1], parts[2]
	}
	return revision, ""
}

func matchesRevision(query, revision string) bool {
	name, hash := splitRevision(revision)
	if wantName, wantHash := splitRevision(query); wantHash != "" {
		return strings.HasPrefix(hash, wantHash) && (wantName == "" || wantName == name)
	}
	return query == name || bareHash.MatchString(query) && strings.HasPrefix(hash, query)
}

// termsOf returns what a revision is filed under.
func termsOf(revision string) (terms []string) {
	name, hash := splitRevision(revision)
	if name != "" {
		terms = append(terms, "name "+name)
	}
	if hash != "" {
		terms = append(terms, "hash "+hash[:shortestHash])
	}
	return terms
}

// termsFor returns where to look for a query. Bare digits can also be a tag.
func termsFor(query string) []string {
	if _, hash := splitRevision(query); hash != "" {
		return termsOf("any:" + hash)
	}
	if bareHash.MatchString(query) {
		return termsOf(query + "@any:" + query)
	}
	return termsOf(query)
}

// noteRevision closes the terms that the owner leaves with entry's run, and opens those that it comes to.
func (h *History) noteRevision(ctx context.Context, entry store.Entry, before string) error {
	was, is := termsOf(before), termsOf(entry.Revision)
	for _, term := range slices.Concat(was, is) {
		if open := slices.Contains(is, term); open != slices.Contains(was, term) {
			row := posting{Owner: entry.Object, Run: startOf(entry), Event: entry.Sequence, Lasts: open}
			if err := h.post(ctx, h.subject(revisions, term, entry.Object, none), row); err != nil {
				return err
			}
		}
	}
	return nil
}

// span is a part of the history of the owners that match a key.
type span struct {
	owner     bus.Key
	from, end mark
}

// mark is one moment, as a sequence of the log and one of the index.
type mark struct{ run, row uint64 }

// spans returns where the runs of the query's revision can be.
func (h *History) spans(ctx context.Context, q Query) (spans []span, err error) {
	endless := mark{math.MaxUint64, math.MaxUint64}
	if q.Revision == "" {
		return []span{{owner: q.Owner, end: endless}}, nil
	}
	if err := h.CatchUp(ctx); err != nil {
		return nil, err
	}
	for _, term := range termsFor(q.Revision) {
		open := map[bus.Key]int{}
		for row, err := range h.rows(ctx, h.subject(revisions, term, q.Owner, none)) {
			if err != nil {
				return nil, err
			}
			owner, here := row.Value.Owner, mark{row.Value.Run, row.Sequence}
			if i, found := open[owner]; row.Value.Lasts {
				open[owner], spans = len(spans), append(spans, span{owner, here, endless})
			} else if found {
				spans[i].end = here
			}
		}
	}
	return spans, nil
}
