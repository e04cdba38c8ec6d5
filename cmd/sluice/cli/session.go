package cli

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/output"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/pluginconfig"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/workers"
	"github.com/sluice-gitops/sluice/internal/history"
	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/internal/provenance/findings"
	"github.com/sluice-gitops/sluice/internal/review"
	"github.com/sluice-gitops/sluice/stages"
)

// session is what a command that renders a checkout or reads a recorded run works with.
type session struct {
	// Report is that of the one folder or run that the command is about, if there is only one.
	*findings.Report
	console *output.Console
	// history is set with --run.
	history *history.History

	// These are set for a checkout.
	repository repository
	clusters   []*cluster
	plugins    pluginconfig.Set
	previewer  *preview.Previewer
	batch      *preview.Batch
}

// withReport renders the checkout at path, and calls use with the report.
func (f *checkoutFlags) withReport(command *cobra.Command, path string, use func(*session) error) error {
	return f.withCheckout(command, &session{console: newConsole(command)}, path, use)
}

func (f *checkoutFlags) withCheckout(command *cobra.Command, s *session, path string, use func(*session) error) error {
	defer tuneForOneRender()()
	return f.withPreviewer(command.Context(), s, []string{path}, func() error {
		reports, err := eachCluster(command.Context(), s, s.render)
		if err != nil {
			return err
		}
		s.Report = reports[0]
		return s.reportFailures(use(s))
	})
}

// withClusters calls use with a session for the folders in paths or, if there are none, for every cluster of the repository.
func (f *checkoutFlags) withClusters(command *cobra.Command, paths []string, use func(*session) error) error {
	defer tuneForOneRender()()
	if err := f.recorded.checkFlags(command, true); err != nil {
		return err
	}
	s := &session{console: newConsole(command)}
	return f.withPreviewer(command.Context(), s, paths, func() error { return cmp.Or(use(s), s.console.Stdout.Err()) })
}

// withPreviewer sets the clusters and the previewer of s, and closes the previewer when use returns.
func (f *checkoutFlags) withPreviewer(ctx context.Context, s *session, paths []string, use func() error) (err error) {
	if _, err := f.options(); err != nil {
		return err
	}
	s.repository, err = f.openRepository(ctx, paths)
	if err != nil {
		return err
	}
	ageKeys, err := f.readAgeKeys()
	if err != nil {
		return err
	}
	s.plugins, err = f.plugins.loadForCheckout()
	if err != nil {
		return err
	}
	var line *bus.Line
	if f.plugins.natsURL != "" {
		line, err = bus.Dial(f.plugins.natsURL, "_INBOX")
		if err != nil {
			return usagef("--plugin-nats: %w", err)
		}
		defer line.Close()
	}
	children, err := f.children.newPool(zap.NewNop(), "--"+checkoutChildFlag)
	if err != nil {
		return err
	}
	defer children.Close()
	children.Prestart()
	s.previewer, err = preview.Start(ctx, append(workers.ForCheckout(ageKeys, f.cacheFolder(), children), s.plugins.Workers(line)...))
	if err != nil {
		return err
	}
	defer s.previewer.Close()
	s.batch = s.previewer.NewBatch()
	entries, err := s.repository.entries(ctx, s.batch)
	if err == nil {
		s.clusters, err = f.newClusters(&s.repository, entries, s.plugins)
	}
	if err != nil {
		return err
	}
	s.printFound()
	return use()
}

// printFound says which clusters were found, and by what.
func (s *session) printFound() {
	var found []output.FoundCluster
	for _, c := range s.clusters {
		if c.foundBy != "" {
			found = append(found, output.FoundCluster{Path: pathWithin(s.repository.root, c.folder), Root: pathWithin(s.repository.root, c.Options.Root), By: c.foundBy})
		}
	}
	s.console.Stderr.Found(found)
}

// eachCluster calls work for the session's clusters, as many at once as there are cores.
func eachCluster[Result any](ctx context.Context, s *session, work func(context.Context, *cluster) (Result, error)) ([]Result, error) {
	progress := s.console.Progress("rendering")
	defer progress.Clear()
	if len(s.clusters) == 1 {
		s.clusters[0].Options.Progress = progress.Show
	}
	results := make([]Result, len(s.clusters))
	var counting sync.Mutex
	done := 0
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, c := range s.clusters {
		group.Go(func() (err error) {
			results[i], err = work(ctx, c)
			counting.Lock()
			defer counting.Unlock()
			done++
			progress.Show(done, len(s.clusters))
			return err
		})
	}
	return results, group.Wait()
}

// render renders all of a cluster.
func (s *session) render(ctx context.Context, c *cluster) (*findings.Report, error) {
	runs, err := s.batch.Render(ctx, c.Options)
	if err != nil {
		return nil, err
	}
	report, err := findings.Explain(runs, c.checks)
	if err != nil {
		return nil, err
	}
	return report, s.checkFleetClusters(c, report)
}

// reportFailures prints the runs that failed. It returns err, or else errReported if a run failed.
func (s *session) reportFailures(err error) error {
	err = cmp.Or(err, s.console.Stdout.Err())
	for _, run := range s.Runs {
		if run.Error != "" {
			s.console.Stderr.Failure(run)
			err = cmp.Or(err, errReported)
		}
	}
	s.noteLateErrors()
	return err
}

func (s *session) noteLateErrors() {
	for _, run := range s.Runs {
		if run.Error == "" && run.Run.LateError != "" {
			s.console.Stderr.Note(run.Run.Label()+" rendered, and then failed", run.Run.LateError)
		}
	}
}

// checkFleetClusters fails if no Fleet of the one folder selects a cluster of --fleet-cluster. A misspelt
// name would otherwise look like a cluster with no findings.
func (s *session) checkFleetClusters(c *cluster, report *findings.Report) error {
	hasFailure := slices.ContainsFunc(report.Runs, func(run *findings.RunReport) bool { return run.Error != "" })
	isEarlier := c.Repository != s.repository.top
	if hasFailure || isEarlier || len(s.clusters) > 1 {
		return nil // a failure may be the cause, and is reported anyway
	}
	for _, member := range c.Options.FleetClusters {
		if slices.ContainsFunc(report.Runs, func(run *findings.RunReport) bool { return run.Run.FleetCluster() == member.Name }) {
			continue
		}
		s.printNotes(report, stages.FleetUnrendered, stages.ClusterAssumed, stages.RunSkipped)
		return fmt.Errorf("no Fleet in %s selects the cluster %s", c.Options.Path, member.Name)
	}
	return nil
}

func (s *session) printNotes(report *findings.Report, codes ...stages.Code) {
	for _, finding := range review.NewCheck(review.Cluster{}, report).Findings {
		if slices.Contains(codes, finding.Code) {
			s.console.Stderr.Finding(finding.Finding)
		}
	}
}
