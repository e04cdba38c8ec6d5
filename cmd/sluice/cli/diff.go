package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api/plugin"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/kube"
	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/internal/preview/dryrun"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/internal/web"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/store"
)

func newDiffCommand(compiled []plugin.Plugin) *cobra.Command {
	checkout := checkoutFlags{plugins: pluginFlags{compiled: compiled}}
	command := &cobra.Command{
		Use:   "diff (PATH | --run ID [--run ID | PATH])",
		Short: "Compare rendered objects with another Git ref, a recorded run, or the cluster",
		Long: `Diff renders PATH and shows how its objects differ, each change with its cause:
from those of a Git ref, or from the cluster of $KUBECONFIG, by server-side dry
run. Secret values are masked.

With --run twice, it shows what changes from the first run to the second. With
--run and PATH, what changes from the run to the checkout. With --run alone, what
that run changed since the last one that was applied before it.

With --fleet-cluster twice, it shows how what Fleets give the second cluster
differs from what they give the first.`,
		Example: `  sluice diff clusters/production --ref origin/main -o markdown
  sluice diff clusters/production --cluster
  sluice diff hub --fleet-cluster paris --fleet-cluster tokyo
  sluice diff --run 41 --run 97`,
		Args: cobra.MaximumNArgs(1),
	}
	checkout.registerWithRun(command)
	checkout.server.register(command.Flags())
	output := outputFlag(command, "text", "json", "markdown")
	ref := command.Flags().String("ref", "HEAD", "the Git `revision` to compare with")
	withCluster := command.Flags().Bool("cluster", false, "compare with the cluster instead")
	exitCode := command.Flags().Bool("exit-code", false, "exit with 1 if anything differs, or could not be compared")
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		ctx, runs := command.Context(), checkout.recorded.ids
		compare := func(s *session) (diff.Comparison, error) { return s.compareWithRef(ctx, *ref) }
		switch sides := len(args) + len(runs); {
		case sides == 0:
			return usagef("give PATH or --run ID")
		case command.Flags().Changed("ref") && *withCluster:
			return usagef("give --ref or --cluster, not both")
		case command.Flags().Changed("ref") && len(runs) > 0:
			return usagef("give --ref or --run, not both")
		case checkout.server.given() && *withCluster:
			return usagef("give --server or --cluster, not both")
		case sides > 2 || sides == 2 && *withCluster:
			return usagef("diff compares two of PATH, --run ID and --cluster, and this call names more")
		case len(checkout.fleetClusters) > 1 && !command.Flags().Changed("ref") && !*withCluster && len(runs) == 0:
			if len(checkout.fleetClusters) > 2 {
				return usagef("diff compares two clusters; with --ref, it compares each of any number with that revision")
			}
			compare = func(s *session) (diff.Comparison, error) {
				return diff.CompareClusters(s.Records(), s.options.FleetClusters[0].Name, s.options.FleetClusters[1].Name), nil
			}
		case *withCluster:
			if compare, err = clusterComparer(ctx, &checkout); err != nil {
				return err
			}
		case len(runs) > 0:
			compare = func(s *session) (diff.Comparison, error) { return s.compareWithRun(ctx, runs[0], sides == 1) }
		}
		return question[diff.Comparison]{
			ofRuns: func(s *session) (diff.Comparison, error) {
				s.printNotes(stages.ClusterAssumed) // a misspelt name would otherwise pass for a cluster with no overrides
				return compare(s)
			},
			ofServer: func(ctx context.Context, server *web.Client, runs []string) (diff.Comparison, error) {
				return server.Diff(ctx, runs...)
			},
			show: func(c *console, comparison diff.Comparison) error {
				err := c.comparison(comparison, output.value)
				if err == nil && *exitCode && len(comparison.Differences)+len(comparison.Skipped) > 0 {
					err = errReported
				}
				return err
			},
		}.ask(command, &checkout, args)
	}
	return command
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
	before, err := s.render(ctx, moved(s.options, scratch))
	if err != nil {
		return diff.Comparison{}, err
	}
	s.noteFailures(before.Records(), "at "+ref)
	return diff.Compare(before.Records(), s.Records()), nil
}

// compareWithRun compares the session's runs with the run id or, if told to, with the one applied before that.
func (s *session) compareWithRun(ctx context.Context, id string, predecessor bool) (comparison diff.Comparison, err error) {
	if predecessor {
		if id, err = s.history.AppliedBefore(ctx, id); err != nil {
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
		if after = provenance.Subtree(after, before[0].Label()); len(after) == 0 {
			return comparison, fmt.Errorf("%s does not render %s of run %s", s.options.Path, subjectOf(before[0]), id)
		}
	}
	return diff.Compare(before, after), nil
}

func subjectOf(run *provenance.Run) string {
	if run.IsRelease() {
		return "the HelmRelease " + run.Name + " (which takes --charts)"
	}
	return "the Kustomization " + run.Name
}

func (s *session) noteFailures(runs []*provenance.Run, when string) {
	for _, run := range runs {
		if run.Error != "" {
			s.console.stderr.line(cyan("note"), bold(": "+run.Label()+" fails "+when))
			s.console.stderr.labelled("why", run.Error)
		}
	}
}

// moved returns the options for a copy of the checkout at root.
func moved(options preview.Options, root string) preview.Options {
	folders := map[string]string{}
	for source, folder := range options.Folders {
		if relative, err := filepath.Rel(options.Root, folder); err == nil && filepath.IsLocal(relative) {
			folder = filepath.Join(root, relative)
		}
		folders[source] = folder
	}
	options.Root, options.Folders, options.Strict = root, folders, false
	return options
}

// clusterComparer connects to the cluster, and lets the render read its variables there.
func clusterComparer(ctx context.Context, checkout *checkoutFlags) (func(*session) (diff.Comparison, error), error) {
	config, cluster, err := kube.Connect()
	if err == nil {
		err = checkout.charts.askCluster(config)
	}
	if err != nil {
		return nil, err
	}
	var unreadable error
	known := map[string]*unstructured.Unstructured{}
	checkout.cluster = func(kind, namespace, name string) *unstructured.Unstructured {
		key := kubeobj.ObjectName(kind, namespace, name)
		if _, asked := known[key]; !asked {
			known[key] = &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": kind}}
			if err := cluster.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, known[key]); err != nil {
				if known[key] = nil; client.IgnoreNotFound(err) != nil {
					unreadable = fmt.Errorf("reading variables from %s: %w", key, err)
				}
			}
		}
		return known[key]
	}
	return func(s *session) (diff.Comparison, error) {
		if unreadable != nil {
			return diff.Comparison{}, unreadable
		}
		progress := s.console.progress("asking the cluster")
		defer progress.clear()
		var standing dryrun.RunLoader
		if s.history != nil {
			standing = func(ctx context.Context, kind string, name client.ObjectKey) ([]*provenance.Run, error) {
				return s.history.RunsInCluster(ctx, bus.Key{Cluster: store.LocalCluster, Kind: kind, Namespace: name.Namespace, Name: name.Name})
			}
		}
		return dryrun.Compare(ctx, cluster, s.Records(), standing, progress.show)
	}, nil
}
