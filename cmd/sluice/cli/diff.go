package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sluice-gitops/sluice/api/plugin"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/output"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/internal/provenance/findings"
	"github.com/sluice-gitops/sluice/internal/review"
	"github.com/sluice-gitops/sluice/internal/web"
	"github.com/sluice-gitops/sluice/stages"
)

// diffFlags are the flags that only diff has.
type diffFlags struct {
	format   *output.Format
	ref      string
	refGiven bool
	against  string
	cluster  bool
	exitCode bool
}

func newDiffCommand(compiled []plugin.Plugin) *cobra.Command {
	checkout := checkoutFlags{plugins: pluginFlags{compiled: compiled}}
	command := &cobra.Command{
		Use:   "diff [PATH... | --run ID [--run ID | PATH]]",
		Short: "Compare rendered objects with a Git ref, another cluster's folder, a recorded run, or the cluster",
		Long: `Diff compares the objects of each PATH, or with none of every cluster of the
repository, with those of a Git ref. It renders only what the change can reach,
and shows each change with its cause. Secret values are masked.

With --against, it shows how PATH differs from another folder. With --cluster, it
compares PATH with the cluster of $KUBECONFIG by server-side dry run.

With --run twice, it shows the changes from the first run to the second. With
--run and PATH, it compares the run with the checkout. With --run alone, it
compares the previous applied run with that run.

With --fleet-cluster twice, it compares the objects that Fleets render for the
first cluster with those for the second.`,
		Example: `  sluice diff --ref origin/main...HEAD -o markdown
  sluice diff clusters/staging --against clusters/production
  sluice diff clusters/production --cluster
  sluice diff hub --fleet-cluster paris --fleet-cluster tokyo
  sluice diff --run 41 --run 97`,
	}
	checkout.registerWithRun(command)
	flags := command.Flags()
	checkout.server.register(flags)
	f := diffFlags{format: outputFlag(command, output.Text, output.JSON, output.Markdown)}
	flags.StringVar(&f.ref, "ref", "HEAD", "the Git `revision` to compare with; A...B is the commit at which B has left A")
	flags.StringVar(&f.against, "against", "", "compare with the render of the folder `PATH` instead")
	flags.BoolVar(&f.cluster, "cluster", false, "compare with the cluster instead")
	flags.BoolVar(&f.exitCode, "exit-code", false, "exit with 1 if anything differs, or could not be compared")
	command.RunE = func(command *cobra.Command, args []string) error {
		f.refGiven = flags.Changed("ref")
		if flags.Changed("against") && f.against == "" {
			return usagef("--against is empty")
		}
		if err := f.validate(&checkout, len(args)); err != nil {
			return err
		}
		comparesFleet := len(checkout.fleetClusters) > 1 && !f.refGiven
		switch {
		case f.against != "":
			return checkout.withClusters(command, []string{args[0], f.against}, func(s *session) error { return f.compareFolders(command.Context(), s) })
		case f.cluster || comparesFleet || len(checkout.recorded.ids) > 0 || checkout.server.given():
			return f.compareOne(command, &checkout, args)
		}
		return checkout.withClusters(command, args, func(s *session) error { return f.compareWithRef(command.Context(), &checkout, s) })
	}
	return command
}

// validate checks the combination of flags and the number of paths.
func (f *diffFlags) validate(checkout *checkoutFlags, paths int) error {
	runs := len(checkout.recorded.ids)
	var given []string
	for _, flag := range []struct {
		name    string
		isGiven bool
	}{{"--ref", f.refGiven}, {"--against", f.against != ""}, {"--cluster", f.cluster}, {"--run", runs > 0 && !f.cluster}} {
		if flag.isGiven {
			given = append(given, flag.name)
		}
	}
	comparesFleet := len(checkout.fleetClusters) > 1 && len(given) == 0
	switch {
	case len(given) > 1:
		return usagef("give %s or %s, not both", given[0], given[1])
	case checkout.server.given() && f.cluster:
		return usagef("give --server or --cluster, not both")
	case f.cluster && paths+runs == 0:
		return usagef("--cluster needs PATH or --run ID, to say what the cluster is compared with")
	case f.cluster && paths+runs > 1, runs > 0 && (paths > 1 || paths+runs > 2):
		return usagef("diff compares two of PATH, --run ID and --cluster, but more were given")
	case f.against != "" && paths != 1:
		return usagef("--against needs one PATH, as in: sluice diff clusters/staging --against clusters/production")
	case comparesFleet && len(checkout.fleetClusters) > 2:
		return usagef("diff compares two clusters; with --ref, it compares each of any number with that revision")
	case comparesFleet && paths != 1:
		return usagef("to compare two clusters of a Fleet, give the one PATH that renders the Fleet")
	}
	return nil
}

// show prints the changes, and returns errReported if --exit-code asks for that.
func (f *diffFlags) show(console *output.Console, clusters ...review.Changes) error {
	err := console.Changes(clusters, *f.format)
	differs := slices.ContainsFunc(clusters, func(changes review.Changes) bool {
		return len(changes.Differences)+len(changes.Skipped)+len(changes.Gaps) > 0
	})
	if err == nil && f.exitCode && differs {
		err = errReported
	}
	return err
}

// comparer compares the runs of a session with the other side of a diff.
type comparer func(*session) (diff.Comparison, error)

// compareOne compares one folder or run with the cluster or a run, or two members of its Fleets.
func (f *diffFlags) compareOne(command *cobra.Command, checkout *checkoutFlags, paths []string) (err error) {
	runs := checkout.recorded.ids
	var compare comparer
	switch {
	case f.cluster:
		compare, err = clusterComparer(command.Context(), checkout)
	case len(runs) > 0:
		compare = func(s *session) (diff.Comparison, error) {
			return s.compareWithRun(command.Context(), runs[0], len(paths)+len(runs) == 1)
		}
	default:
		compare = func(s *session) (diff.Comparison, error) {
			members := s.clusters[0].Options.FleetClusters
			return diff.CompareClusters(s.Records(), members[0].Name, members[1].Name), nil
		}
	}
	if err != nil {
		return err
	}
	return query[review.Changes]{
		local: func(s *session) (review.Changes, error) {
			s.printNotes(s.Report, stages.ClusterAssumed) // a misspelt name would otherwise look like a cluster with no overrides
			comparison, err := compare(s)
			changes := review.NewChanges(comparison)
			changes.AddFailures(review.Cluster{}, s.Report)
			return changes, err
		},
		remote: func(ctx context.Context, server *web.Client, runs []string) (review.Changes, error) {
			comparison, err := server.Diff(ctx, runs...)
			return review.NewChanges(comparison), err
		},
		show: func(console *output.Console, changes review.Changes) error {
			if f.cluster || len(runs) > 0 {
				changes.AddRisks(nil, nil, false)
			}
			return f.show(console, changes)
		},
	}.run(command, checkout, paths)
}

// compareFolders compares the session's first cluster with its second.
func (f *diffFlags) compareFolders(ctx context.Context, s *session) error {
	var reports [2]*findings.Report
	var failures []review.Changes
	for i, c := range s.clusters {
		c.Options.Name = "" // with one name, a chart's random values are the same on both sides
		report, err := s.render(ctx, c)
		if err != nil {
			return err
		}
		reports[i] = report
		failures = append(failures, review.Changes{})
		failures[i].AddFailures(c.Cluster, report)
	}
	changes := review.NewChanges(diff.CompareAgainst(reports[1].Records(), reports[0].Records(), s.clusters[1].Name))
	changes.Failures = review.FailuresOf(failures)
	return f.showWithFailures(s, changes)
}

func (f *diffFlags) showWithFailures(s *session, clusters ...review.Changes) error {
	err := f.show(s.console, clusters...)
	failures := review.FailuresOf(clusters)
	s.console.Stderr.Failures(failures, f.ref)
	s.hintAtSettings(failures)
	if err == nil && slices.ContainsFunc(failures, func(failure *review.Failure) bool { return !failure.Old }) {
		err = errReported
	}
	return err
}
