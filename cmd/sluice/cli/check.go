package cli

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/spf13/cobra"

	"github.com/sluice-gitops/sluice/api/plugin"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/output"
	"github.com/sluice-gitops/sluice/internal/review"
	"github.com/sluice-gitops/sluice/stages"
)

// checkFlags are the flags that only check has.
type checkFlags struct {
	format     *output.Format
	ignored    []string
	ref        string
	notes      bool
	failOnSkip bool
}

func newCheckCommand(compiled []plugin.Plugin) *cobra.Command {
	checkout := checkoutFlags{plugins: pluginFlags{compiled: compiled}}
	command := &cobra.Command{
		Use:   "check [PATH... | --run ID]",
		Short: "Report references that lead nowhere, invalid objects, and settings with no effect",
		Long: `Check renders each PATH, or with none every cluster of the repository, and reports
all findings. It exits with 1 if a run fails, if there is a warning, or if all
Kustomizations of a cluster were skipped. It ends with what it did not check.

To silence a finding, use --ignore, or put the comment "# sluice:ignore CODE" on
or above its line.`,
		Example: `  sluice check
  sluice check --ref origin/main --reconciler flux -o github
  sluice check clusters/production --ignore patch-stops-above --ignore 'vendor/**'`,
	}
	checkout.registerWithRun(command)
	flags := command.Flags()
	checkout.schemas.register(flags)
	f := checkFlags{format: outputFlag(command, output.Text, output.JSON, output.SARIF, output.GitHub, output.GitLab)}
	flags.StringArrayVar(&f.ignored, "ignore", nil, "silence findings by `CODE`, by FILE[:LINE], where FILE can be a folder or a glob, or by CODE@FILE[:LINE]; repeatable")
	flags.StringVar(&f.ref, "ref", "", "report only what the Git `revision` does not have too")
	flags.BoolVar(&f.notes, "notes", true, "report notes as well as warnings")
	flags.BoolVar(&f.failOnSkip, "fail-on-skip", false, "exit with 1 if a run is skipped (default: only with --strict)")
	command.RunE = func(command *cobra.Command, args []string) error {
		if !flags.Changed("fail-on-skip") {
			f.failOnSkip = checkout.strict
		}
		if flags.Changed("ref") && f.ref == "" {
			return usagef("--ref is empty")
		}
		if len(checkout.recorded.ids) > 0 {
			return f.checkRun(command, &checkout, args)
		}
		return checkout.withClusters(command, args, func(s *session) error {
			check, err := f.checkClusters(command.Context(), &checkout, s)
			if err != nil {
				return err
			}
			defer s.hintAtSettings(check.Failures)
			return f.report(s, check)
		})
	}
	return command
}

func (f *checkFlags) checkRun(command *cobra.Command, checkout *checkoutFlags, args []string) error {
	if err := checkout.recorded.pathOrRun(0, 1)(command, args); err != nil {
		return err
	}
	if f.ref != "" {
		return usagef("give --ref or --run, not both")
	}
	if err := checkout.recorded.checkFlags(command, false); err != nil {
		return err
	}
	return checkout.recorded.withHistory(command, func(s *session) error {
		if err := checkout.readLastRun(command.Context(), s); err != nil {
			return err
		}
		defer s.noteLateErrors()
		check := withoutIgnored(review.NewCheck(review.Cluster{}, s.Report), f.ignored)
		check.Unrendered = nil // a record that retention has dropped is no fault of the run
		return f.report(s, check)
	})
}

func (f *checkFlags) checkClusters(ctx context.Context, checkout *checkoutFlags, s *session) (check review.Check, err error) {
	var earlier *revision
	if f.ref != "" {
		earlier, err = exportRevision(ctx, s.repository.top, f.ref)
		if err != nil {
			return check, err
		}
		defer earlier.remove()
		if err := s.addEarlierClusters(ctx, checkout, earlier); err != nil {
			return check, err
		}
		s.clusters = slices.DeleteFunc(s.clusters, func(c *cluster) bool { return c.isGone })
	}
	checkOne := func(ctx context.Context, c *cluster) (review.Check, error) {
		report, err := s.render(ctx, c)
		if err != nil {
			return review.Check{}, err
		}
		return withoutIgnored(review.NewCheck(c.Cluster, report), slices.Concat(f.ignored, c.ignored)), nil
	}
	type pair struct{ before, after review.Check }
	pairs, err := eachCluster(ctx, s, func(ctx context.Context, c *cluster) (p pair, err error) {
		p.after, err = checkOne(ctx, c)
		isClean := len(p.after.Findings)+len(p.after.Failures) == 0
		if err == nil && earlier != nil && !isClean && earlier.of(c) != nil {
			p.before, err = checkOne(ctx, earlier.of(c))
		}
		return p, err
	})
	var before, after []review.Check
	for _, p := range pairs {
		before = append(before, p.before)
		after = append(after, p.after)
	}
	return review.JoinChecks(after).Since(review.JoinChecks(before)), err
}

// report prints the check, and returns errReported if it fails.
func (f *checkFlags) report(s *session, check review.Check) error {
	hasFailure := slices.ContainsFunc(check.Failures, func(failure *review.Failure) bool { return !failure.Old })
	hasFault := slices.ContainsFunc(check.Findings, func(finding *review.Finding) bool {
		return finding.Severity == stages.Warning || (f.failOnSkip && finding.Code == stages.RunSkipped)
	})
	check.Findings = slices.DeleteFunc(check.Findings, func(finding *review.Finding) bool { return finding.Severity == stages.Note && !f.notes })
	if err := s.console.Check(check, f.ref, *f.format); err != nil {
		return err
	}
	if hasFailure || hasFault || len(check.Unrendered) > 0 {
		return errReported
	}
	return nil
}

func withoutIgnored(check review.Check, rules []string) review.Check {
	check.Findings = slices.DeleteFunc(check.Findings, func(finding *review.Finding) bool {
		return slices.ContainsFunc(rules, func(rule string) bool { return silences(rule, finding) })
	})
	return check
}

// silences reports whether rule, a value of --ignore, covers the finding. Its file is relative to the source or to the repository.
func silences(rule string, finding *review.Finding) bool {
	code := string(finding.Code)
	place := strings.TrimPrefix(rule, code+"@")
	if place == code {
		return true
	}
	file, line, hasLine := strings.Cut(place, ":")
	if hasLine && !strings.HasSuffix(finding.At, ":"+line) {
		return false
	}
	pattern := path.Join(file, "**")
	return doublestar.MatchUnvalidated(pattern, finding.Position.File) || (finding.Place.File != "" && doublestar.MatchUnvalidated(pattern, finding.Place.File))
}
