// Package semverrange picks the tag for a spec.ref.semver, in Git and in a registry. See [Highest].
package semverrange

import (
	"fmt"
	"slices"

	"github.com/Masterminds/semver/v3"
	"github.com/fluxcd/pkg/version"
)

// Highest returns the tags of the highest version in a range, in order
// of name. There are several if they differ only in a "v" or in build metadata.
func Highest(tags []string, versions string) ([]string, error) {
	constraint, err := semver.NewConstraint(versions)
	if err != nil {
		return nil, fmt.Errorf("spec.ref.semver: %w", err)
	}
	var best *semver.Version
	var highest []string
	for _, tag := range tags {
		parsed, err := version.ParseVersion(tag)
		switch {
		case err != nil || !constraint.Check(parsed):
		case best == nil || parsed.GreaterThan(best):
			best = parsed
			highest = []string{tag}
		case parsed.Equal(best):
			highest = append(highest, tag)
		}
	}
	if best == nil {
		return nil, fmt.Errorf("no tag is in the range %q", versions)
	}
	slices.Sort(highest)
	return highest, nil
}
