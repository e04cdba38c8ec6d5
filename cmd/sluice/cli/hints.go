package cli

import (
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/internal/fluxflags"
	"github.com/sluice-gitops/sluice/internal/review"
)

// hintAtSettings says what a repository may need, if its failures look like those of a first try.
func (s *session) hintAtSettings(failures []*review.Failure) {
	isTop := len(s.repository.folders) == 1 && s.repository.folders[0] == s.repository.top
	if isTop && slices.ContainsFunc(failures, func(failure *review.Failure) bool { return failure.Run == "." }) {
		s.console.Stderr.Hint("hint: PATH is built as one folder; leave it out to have each cluster of the repository found")
	}
	if slices.ContainsFunc(failures, func(failure *review.Failure) bool {
		return strings.Contains(failure.Error, "variable not set (strict mode)")
	}) {
		s.console.Stderr.Hint("hint: before 2.9, Flux made an unset variable empty; for such a cluster, pass --feature-gates " + fluxflags.StrictSubstitutionsGate + "=false")
	}
}
