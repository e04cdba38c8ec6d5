package history

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/commits"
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
func (h *History) indexRevision(ctx context.Context, entry store.Entry, known *head) (err error) {
	was := slices.Concat(termsOf(known.Revision), known.Commits, known.Spec.Terms)
	if entry.Revision != known.Revision {
		known.Commits, err = h.termsOfCommits(ctx, entry, known.Revision)
		known.Revision = entry.Revision
	}
	if err == nil && hasNewSpec(entry, *known) {
		known.Spec, err = h.specCommitsOf(ctx, entry, known.Spec)
	}
	if err != nil {
		return err
	}
	is := slices.Concat(termsOf(known.Revision), known.Commits, known.Spec.Terms)
	for _, term := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(was, is)))) {
		if open := slices.Contains(is, term); open != slices.Contains(was, term) {
			row := posting{Owner: entry.Object, Run: startOf(entry), Event: entry.Sequence, Lasts: open}
			post := h.post
			if open {
				post = h.postFirst
			}
			if err := post(ctx, h.subject(revisions, term, entry.Object, none), row); err != nil {
				return err
			}
		}
	}
	return nil
}

// specCommits is the commits that gave a HelmRelease its spec. The release's own revision is only a chart's version.
type specCommits struct {
	// Digest is that of [stages.SpecSourceSlot], and Revision is the parent's.
	Digest   string   `json:"digest"`
	Revision string   `json:"revision"`
	Terms    []string `json:"terms,omitempty"`
}

func hasNewSpec(entry store.Entry, known head) bool {
	return entry.Object.Kind == helmv2.HelmReleaseKind && entry.Payloads[string(stages.SpecSourceSlot)] != known.Spec.Digest
}

// specCommitsOf finds the commits since the spec before that have changed a file of entry's spec.
func (h *History) specCommitsOf(ctx context.Context, entry store.Entry, before specCommits) (specCommits, error) {
	source, sourceErr := optional(ctx, stages.SpecSourceSlot, h.payloads(entry))
	origins, originsErr := optional(ctx, stages.OriginsSlot, h.payloads(entry))
	log, logErr := h.readCommitLog(ctx, source.Commits)
	found := specCommits{Digest: entry.Payloads[string(stages.SpecSourceSlot)], Revision: cmp.Or(source.Revision, before.Revision)}
	var files []string
	for _, origin := range origins {
		files = append(files, origin.At.File)
	}
	for _, commit := range log.Since(commits.HashOf(before.Revision)).Touching(files...) {
		found.Terms = append(found.Terms, termsOf("any:"+commit.Hash)...)
	}
	if err := errors.Join(sourceErr, originsErr, logErr); !store.Lost(err) {
		return found, err
	}
	return found, nil
}

// termsOfCommits returns the terms of the commits between the revision before and entry's. A run that
// reuses a render has none, since no commit has changed a file of it.
func (h *History) termsOfCommits(ctx context.Context, entry store.Entry, before string) (terms []string, err error) {
	if entry.Reuses != "" || before == "" {
		return nil, nil
	}
	log, err := h.commitLog(ctx, entry)
	for _, commit := range log.Since(commits.HashOf(before)).Commits() {
		if commit.Hash != log.Head {
			terms = append(terms, termsOf("any:"+commit.Hash)...)
		}
	}
	return terms, err
}

// hashIn returns the digits of a hash that a query has, or "".
func hashIn(query string) string {
	if _, hash := splitRevision(query); hash != "" {
		return hash
	}
	return bareHash.FindString(query)
}

// arrivedWith reports whether the query names one of the commits up to a run's revision. The index
// has led to the run, and so has made sure that the commit arrived with that very revision.
func (h *History) arrivedWith(ctx context.Context, query string, last store.Entry) (bool, error) {
	if hashIn(query) == "" {
		return false, nil
	}
	log, err := h.commitLog(ctx, last)
	if err == nil && last.Object.Kind == helmv2.HelmReleaseKind {
		source, _ := optional(ctx, stages.SpecSourceSlot, h.payloads(last)) // without it, the run names no commit
		log, err = h.readCommitLog(ctx, source.Commits)
	}
	return slices.ContainsFunc(log.Entries, func(entry commits.Entry) bool { return strings.HasPrefix(entry.Hash, hashIn(query)) }), err
}
