package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/sluice-gitops/sluice/api/plugin"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/output"
	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/internal/web"
	"github.com/sluice-gitops/sluice/stages"
)

func newDiffCommand(compiled []plugin.Plugin) *cobra.Command {
	checkout := checkoutFlags{plugins: pluginFlags{compiled: compiled}}
	command := &cobra.Command{
		Use:   "diff (PATH | --run ID [--run ID | PATH])",
		Short: "Compare rendered objects with another Git ref, a recorded run, or the cluster",
		Long: `Diff renders PATH and compares its objects with those of a Git ref, or with the
cluster of $KUBECONFIG by server-side dry run. It shows each change with its
cause. Secret values are masked.

With --run twice, it shows the changes from the first run to the second. With
--run and PATH, it compares the run with the checkout. With --run alone, it
compares the previous applied run with that run.

With --fleet-cluster twice, it compares the objects that Fleets render for the
first cluster with those for the second.`,
		Example: `  sluice diff clusters/production --ref origin/main -o markdown
  sluice diff clusters/production --cluster
  sluice diff hub --fleet-cluster paris --fleet-cluster tokyo
  sluice diff --run 41 --run 97`,
		Args: cobra.MaximumNArgs(1),
	}
	checkout.registerWithRun(command)
	checkout.server.register(command.Flags())
	format := outputFlag(command, output.Text, output.JSON, output.Markdown)
	ref := command.Flags().String("ref", "HEAD", "the Git `revision` to compare with")
	withCluster := command.Flags().Bool("cluster", false, "compare with the cluster instead")
	exitCode := command.Flags().Bool("exit-code", false, "exit with 1 if anything differs, or could not be compared")
	command.RunE = func(command *cobra.Command, args []string) error {
		against := diffTarget{ref: *ref, refGiven: command.Flags().Changed("ref"), cluster: *withCluster}
		compare, err := against.comparer(command.Context(), &checkout, len(args))
		if err != nil {
			return err
		}
		return query[diff.Comparison]{
			local: func(s *session) (diff.Comparison, error) {
				s.printNotes(stages.ClusterAssumed) // a misspelt name would otherwise look like a cluster with no overrides
				return compare(s)
			},
			remote: func(ctx context.Context, server *web.Client, runs []string) (diff.Comparison, error) {
				return server.Diff(ctx, runs...)
			},
			show: func(c *output.Console, comparison diff.Comparison) error {
				err := c.Comparison(comparison, *format)
				if err == nil && *exitCode && len(comparison.Differences)+len(comparison.Skipped) > 0 {
					err = errReported
				}
				return err
			},
		}.run(command, &checkout, args)
	}
	return command
}

// comparer compares the runs of a session with the other side of a diff.
type comparer func(*session) (diff.Comparison, error)

// diffTarget is the flags --ref and --cluster.
type diffTarget struct {
	ref      string
	refGiven bool
	cluster  bool
}

// comparer validates the combination of flags and the number of paths, and returns the comparison that they ask for.
func (t diffTarget) comparer(ctx context.Context, checkout *checkoutFlags, paths int) (comparer, error) {
	runs := checkout.recorded.ids
	sides := paths + len(runs)
	maxSides := 2
	if t.cluster {
		maxSides = 1
	}
	switch {
	case sides == 0:
		return nil, usagef("give PATH or --run ID")
	case t.refGiven && t.cluster:
		return nil, usagef("give --ref or --cluster, not both")
	case t.refGiven && len(runs) > 0:
		return nil, usagef("give --ref or --run, not both")
	case checkout.server.given() && t.cluster:
		return nil, usagef("give --server or --cluster, not both")
	case sides > maxSides:
		return nil, usagef("diff compares two of PATH, --run ID and --cluster, but more were given")
	case t.cluster:
		return clusterComparer(ctx, checkout)
	case len(runs) > 0:
		return func(s *session) (diff.Comparison, error) { return s.compareWithRun(ctx, runs[0], sides == 1) }, nil
	case t.refGiven || len(checkout.fleetClusters) < 2:
		return func(s *session) (diff.Comparison, error) { return s.compareWithRef(ctx, t.ref) }, nil
	case len(checkout.fleetClusters) > 2:
		return nil, usagef("diff compares two clusters; with --ref, it compares each of any number with that revision")
	}
	return func(s *session) (diff.Comparison, error) {
		clusters := s.options.FleetClusters
		return diff.CompareClusters(s.Records(), clusters[0].Name, clusters[1].Name), nil
	}, nil
}

func (s *session) compareWithRef(ctx context.Context, ref string) (diff.Comparison, error) {
	scratch, err := os.MkdirTemp("", "sluice-ref-")
	if err != nil {
		return diff.Comparison{}, err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	if err := exportRef(s.options.Root, ref, scratch); err != nil {
		return diff.Comparison{}, err
	}
	if _, err := os.Stat(filepath.Join(scratch, s.options.Path)); errors.Is(err, os.ErrNotExist) {
		return diff.Compare(nil, s.Records()), nil
	}
	before, err := s.render(ctx, withRoot(s.options, scratch))
	if err != nil {
		return diff.Comparison{}, err
	}
	s.noteFailures(before.Records(), "at "+ref)
	return diff.Compare(before.Records(), s.Records()), nil
}

// compareWithRun compares the session's runs with the run id, or with the run that was applied before it.
func (s *session) compareWithRun(ctx context.Context, id string, usePredecessor bool) (comparison diff.Comparison, err error) {
	if usePredecessor {
		id, err = s.history.AppliedBefore(ctx, id)
		if err != nil {
			return comparison, err
		}
	}
	before, err := s.history.Family(ctx, id)
	if err != nil {
		return comparison, err
	}
	s.noteFailures(before, "in run "+id)
	after := s.Records()
	if s.previewer != nil { // a checkout can hold more than the run's own Kustomization
		after = provenance.Subtree(after, before[0].Label())
		if len(after) == 0 {
			return comparison, fmt.Errorf("%s does not render %s of run %s", s.options.Path, subjectOf(before[0]), id)
		}
	}
	return diff.Compare(before, after), nil
}

func subjectOf(run *provenance.Run) string {
	if run.IsRelease() {
		return "the HelmRelease " + run.Name + " (which needs --charts)"
	}
	return "the Kustomization " + run.Name
}

func (s *session) noteFailures(runs []*provenance.Run, when string) {
	for _, run := range runs {
		if run.Error != "" {
			s.console.Stderr.Note(run.Label()+" fails "+when, run.Error)
		}
	}
}

// withRoot returns the options for a copy of the checkout at root.
func withRoot(options preview.Options, root string) preview.Options {
	folders := map[string]string{}
	for source, folder := range options.Folders {
		if relative, err := filepath.Rel(options.Root, folder); err == nil && filepath.IsLocal(relative) {
			folder = filepath.Join(root, relative)
		}
		folders[source] = folder
	}
	options.Root = root
	options.Folders = folders
	options.Strict = false
	return options
}
