package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/output"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/workers"
	"github.com/sluice-gitops/sluice/internal/history"
	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/internal/provenance/findings"
	"github.com/sluice-gitops/sluice/stages"
)

// session is what a command that renders a checkout or reads a recorded run works with.
type session struct {
	*findings.Report
	console *output.Console
	// options and previewer are set for a checkout, and history is set with --run.
	options   preview.Options
	previewer *preview.Previewer
	history   *history.History
	checks    findings.Options
}

// withReport renders the checkout at path, and calls use with the report.
func (f *checkoutFlags) withReport(command *cobra.Command, path string, use func(*session) error) error {
	return f.withCheckout(command, &session{console: newConsole(command)}, path, use)
}

func (f *checkoutFlags) withCheckout(command *cobra.Command, s *session, path string, use func(*session) error) error {
	defer tuneForOneRender()()
	return f.withPreviewer(command.Context(), s, path, func() (err error) {
		s.Report, err = s.render(command.Context(), s.options)
		if err != nil {
			return err
		}
		if err := s.checkFleetClusters(); err != nil {
			return err
		}
		return s.reportFailures(use(s))
	})
}

// withPreviewer sets the options and the previewer of s, and closes the previewer when use returns.
func (f *checkoutFlags) withPreviewer(ctx context.Context, s *session, path string, use func() error) (err error) {
	s.options, err = f.options(path)
	if err != nil {
		return err
	}
	s.checks.Schemas, err = f.schemas.catalog(s.options.KubeVersion)
	if err != nil {
		return err
	}
	ageKeys, err := f.readAgeKeys()
	if err != nil {
		return err
	}
	plugins, err := f.plugins.loadForCheckout()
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
	s.options.Plugins = plugins.Settings()
	s.checks.Policies = f.plugins.policiesOf(plugins, s.options.Root)
	children, err := f.children.newPool(zap.NewNop(), "GOGC="+cmp.Or(os.Getenv("GOGC"), checkoutGOGC))
	if err != nil {
		return err
	}
	defer children.Close()
	s.previewer, err = preview.Start(ctx, append(workers.ForCheckout(ageKeys, children), plugins.Workers(line)...))
	if err != nil {
		return err
	}
	defer s.previewer.Close()
	return use()
}

func (s *session) render(ctx context.Context, options preview.Options) (*findings.Report, error) {
	progress := s.console.Progress("rendering")
	defer progress.Clear()
	options.Progress = progress.Show
	runs, err := s.previewer.Render(ctx, options)
	if err != nil {
		return nil, err
	}
	return findings.Explain(runs, s.checks)
}

// reportFailures prints the runs that failed. It returns err, or else errReported if a run failed.
func (s *session) reportFailures(err error) error {
	err = cmp.Or(err, s.console.Stdout.Err())
	for _, run := range s.Runs {
		if run.Error != "" {
			s.console.Stderr.Failure(run)
			err = cmp.Or(err, errReported)
		} else if run.Run.LateError != "" {
			s.console.Stderr.Note(run.Run.Label()+" rendered, and then failed", run.Run.LateError)
		}
	}
	return err
}

// checkFleetClusters fails if no Fleet selects a cluster of --fleet-cluster. A misspelt name would
// otherwise look like a cluster with no findings.
func (s *session) checkFleetClusters() error {
	if slices.ContainsFunc(s.Runs, func(run *findings.RunReport) bool { return run.Error != "" }) {
		return nil // the failure may be the cause, and is reported anyway
	}
	for _, cluster := range s.options.FleetClusters {
		if slices.ContainsFunc(s.Runs, func(run *findings.RunReport) bool { return run.Run.FleetCluster() == cluster.Name }) {
			continue
		}
		s.printNotes(stages.FleetUnrendered, stages.ClusterAssumed, stages.RunSkipped)
		return fmt.Errorf("no Fleet in %s selects the cluster %s", s.options.Path, cluster.Name)
	}
	return nil
}

func (s *session) printNotes(codes ...stages.Code) {
	for _, finding := range output.UniqueFindings(s.Report) {
		if slices.Contains(codes, finding.Code) {
			s.console.Stderr.Finding(finding.Finding)
		}
	}
}
