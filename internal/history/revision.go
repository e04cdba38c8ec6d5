package history

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/store"
)

// shortestHash is how many digits of a hash the index uses. Git's shortest form has as many.
const shortestHash = 4

var (
	hashedRevision = regexp.MustCompile(`^(?:(.*)@)?\w+:([0-9a-f]{4,})$`)
	bareHash       = regexp.MustCompile(`^[0-9a-f]{4,}$`)
)

// splitRevision splits main@sha1:1f0c… into its name and its hash. Either can be missing.
func splitRevision(revision string) (name, hash string) {
	if parts := hashedRevision.FindStringSubmatch(revision); parts != nil {
		return parts[1], parts[2]
	}
	return revision, ""
}

func matchesRevision(query, revision string) bool {
	name, hash := splitRevision(revision)
	if wantName, wantHash := splitRevision(query); wantHash != "" {
		hasName := wantName == "" || wantName == name
		return hasName && strings.HasPrefix(hash, wantHash)
	}
	abbreviatesHash := bareHash.MatchString(query) && strings.HasPrefix(hash, query)
	return query == name || abbreviatesHash
}

// termsOf returns the terms that a revision is indexed under.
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

// indexRevision posts a row for each term that entry's run moves the owner to, or away from.
func (h *History) indexRevision(ctx context.Context, entry store.Entry, before string) error {
	was := termsOf(before)
	is := termsOf(entry.Revision)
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
