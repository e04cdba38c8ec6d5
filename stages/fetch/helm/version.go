package helm

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	"github.com/fluxcd/pkg/version"
)

// suggestions is how many versions or names an error offers in the place of a missing one.
const suggestions = 4

var firstVersion = regexp.MustCompile(`\d+(\.\d+){0,2}`)

// choose returns the version of a chart that Flux would choose. The caller puts the repository's name before an error's text.
func (x *index) choose(name, versions string) (indexEntry, error) {
	entries := x.Entries[name]
	if len(entries) == 0 {
		return indexEntry{}, fmt.Errorf("has no chart of that name%s", x.similarNames(name))
	}
	return chooseVersion(entries, versions)
}

func (x *index) similarNames(name string) string {
	similar := slices.DeleteFunc(slices.Sorted(maps.Keys(x.Entries)), func(other string) bool {
		overlaps := strings.Contains(other, name) || strings.Contains(name, other)
		return other == name || !overlaps
	})
	if len(similar) == 0 {
		return ""
	}
	return "; it has " + strings.Join(similar[:min(len(similar), suggestions)], ", ")
}

// chooseVersion returns the version that is spelled as asked, or else the highest
// in the range. Of two that differ only in build metadata, the newer wins.
func chooseVersion(entries []indexEntry, versions string) (best indexEntry, err error) {
	versions = cmp.Or(versions, "*")
	if i := slices.IndexFunc(entries, func(entry indexEntry) bool { return entry.Version == versions }); i >= 0 {
		return entries[i], nil
	}
	constraint, err := semver.NewConstraint(versions)
	if err != nil {
		return best, fmt.Errorf("has no version %q, and that is no range either: %w", versions, err)
	}
	var highest *semver.Version
	var others []*semver.Version
	for _, entry := range entries {
		switch parsed, err := version.ParseVersion(entry.Version); {
		case err != nil:
		case !constraint.Check(parsed):
			others = append(others, parsed)
		case highest == nil || cmp.Or(parsed.Compare(highest), entry.created().Compare(best.created())) > 0:
			highest = parsed
			best = entry
		}
	}
	if highest == nil {
		return best, fmt.Errorf("has no version that matches %q%s", versions, nearest(others, versions))
	}
	return best, nil
}

func (e indexEntry) created() time.Time {
	created, _ := time.Parse(time.RFC3339, e.Created) // an entry with no time counts as the oldest
	return created
}

// nearest names the versions around the first one in a range, or else the highest.
func nearest(existing []*semver.Version, versions string) string {
	if len(existing) == 0 {
		return ""
	}
	slices.SortFunc(existing, (*semver.Version).Compare)
	at := len(existing)
	if wanted, err := semver.NewVersion(firstVersion.FindString(versions)); err == nil {
		at, _ = slices.BinarySearchFunc(existing, wanted, (*semver.Version).Compare)
	}
	end := min(max(at+suggestions/2, suggestions), len(existing))
	var names []string
	for _, near := range existing[max(end-suggestions, 0):end] {
		names = append(names, near.Original())
	}
	return "; nearest: " + strings.Join(names, ", ")
}
