package cli

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/output"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/workers"
	"github.com/sluice-gitops/sluice/internal/history/audit"
	"github.com/sluice-gitops/sluice/internal/history/replay"
	"github.com/sluice-gitops/sluice/internal/remote/child"
	"github.com/sluice-gitops/sluice/store"
)

type replayOptions struct {
	record   recordFlags
	children childFlags
	all      bool
	with     string
	format   *output.Format
}

func newReplayCommand() *cobra.Command {
	var options replayOptions
	command := &cobra.Command{
		Use:   "replay [ID | --all]",
		Short: "Render a recorded run again, and compare the objects with the record",
		Long: `Replay runs the render stages again from a run's recorded inputs, with no source
and no cluster. It names the first stage and field that differ, and then exits
with 1. It never applies, and writes nothing to the log.

With --with, it renders the run's inputs with a changed Kustomization, and shows
how objects, verdicts and findings would differ.`,
		Example: `  sluice replay 41
  sluice replay --all --bundle march.sluice --signer signer.pub
  sluice replay 41 --with clusters/production/apps.yaml`,
		Args: cobra.MaximumNArgs(1),
	}
	options.record.register(command.Flags(), true)
	options.children.register(command.Flags())
	command.Flags().BoolVar(&options.all, "all", false, "replay every kept run")
	command.Flags().StringVar(&options.with, "with", "", "try the changed Kustomization in `FILE` on the run")
	options.format = outputFlag(command, output.Text, output.JSON)
	command.RunE = func(command *cobra.Command, args []string) error {
		if err := options.record.check(command.Flags()); err != nil {
			return err
		}
		switch {
		case options.all == (len(args) == 1):
			return usagef("give the ID of a run, or --all")
		case options.all && options.with != "":
			return usagef("--with is for one run: give its ID")
		case options.with != "":
			return options.try(command.Context(), newConsole(command), args[0])
		}
		return options.replay(command.Context(), newConsole(command), args)
	}
	return command
}

// runSource is a store or a bundle, as replay reads it.
type runSource struct {
	*replay.Replayer
	all         iter.Seq2[store.Run, error]
	find        func(ctx context.Context, id string) (store.Run, error)
	children    *child.Pool
	closeRecord func()
}

func (r *runSource) close() {
	r.children.Close()
	r.closeRecord()
}

func (o *replayOptions) open(ctx context.Context, c *output.Console) (*runSource, error) {
	children, err := o.children.newPool(zap.NewNop())
	if err != nil {
		return nil, err
	}
	if o.record.bundle != "" {
		return o.openBundle(c, children)
	}
	opened, err := openAudited(ctx, &o.record.store)
	if err != nil {
		return nil, err
	}
	log := store.NewLog(opened.Bus)
	return &runSource{replay.New(opened.Content, workers.ForReplay(children)), audit.Runs(ctx, log, bus.Key{}), log.Run, children, opened.Bus.Close}, nil
}

func (o *replayOptions) openBundle(c *output.Console, children *child.Pool) (*runSource, error) {
	reader, err := o.record.openBundle(c.Stderr)
	if err != nil {
		return nil, err
	}
	runs, err := reader.ReadRuns()
	if err != nil {
		reader.Close()
		return nil, fmt.Errorf("bundle %s: %w", o.record.bundle, err)
	}
	all := func(yield func(store.Run, error) bool) {
		for _, run := range runs {
			if !yield(run, nil) {
				return
			}
		}
	}
	find := func(_ context.Context, id string) (store.Run, error) {
		for _, run := range runs {
			if abbreviates(id, run.First().Run) {
				return run, nil
			}
		}
		return nil, fmt.Errorf("the bundle %s has no run %q; sluice verify --bundle lists its runs", o.record.bundle, id)
	}
	return &runSource{replay.New(reader, workers.ForReplay(children)), all, find, children, reader.Close}, nil
}

// abbreviates reports whether id is the number before the dash of a run's full id, or a longer prefix of it.
func abbreviates(id, full string) bool {
	if !strings.Contains(id, "-") {
		id += "-"
	}
	return strings.HasPrefix(full, id)
}

// replay closes the store before it prints, so that a waiting pager cannot keep the data folder locked.
func (o *replayOptions) replay(ctx context.Context, c *output.Console, ids []string) error {
	recorded, err := o.open(ctx, c)
	if err != nil {
		return err
	}
	if !o.all {
		recorded.all = func(yield func(store.Run, error) bool) { yield(recorded.find(ctx, ids[0])) }
	}
	results, err := recorded.replayAll(ctx, c.Progress("replaying"))
	recorded.close()
	if err != nil {
		return err
	}
	replays := output.Replays{Runs: results, Renders: recorded.Renders()}
	if err := c.Replays(replays, *o.format, o.all); err != nil {
		return err
	}
	if replays.Failed() {
		return errReported
	}
	return nil
}

func (r *runSource) replayAll(ctx context.Context, progress *output.Progress) ([]replay.Result, error) {
	defer progress.Clear()
	results := []replay.Result{}
	for run, err := range r.all {
		if err != nil {
			return nil, err
		}
		result, err := r.Replay(ctx, run)
		if err != nil {
			return nil, err
		}
		if result.Verdict == replay.Unreadable {
			if _, err := r.find(ctx, result.Run); errors.Is(err, store.ErrNoRun) {
				continue // retention has dropped it meanwhile
			}
		}
		results = append(results, result)
		progress.Show(len(results), len(results))
	}
	return results, nil
}

func (o *replayOptions) try(ctx context.Context, c *output.Console, id string) error {
	recorded, err := o.open(ctx, c)
	if err != nil {
		return err
	}
	trial, err := recorded.try(ctx, id, o.with)
	recorded.close()
	if err != nil {
		return err
	}
	if err := c.Trial(trial, *o.format); err != nil {
		return err
	}
	if trial.Errors.Now != "" {
		return errReported
	}
	return nil
}

func (r *runSource) try(ctx context.Context, id, file string) (replay.Trial, error) {
	run, err := r.find(ctx, id)
	if err != nil {
		return replay.Trial{}, err
	}
	if object := run.First().Object; store.OwnerKind(object) == helmv2.HelmReleaseKind {
		return replay.Trial{}, usagef("--with takes a Kustomization, and run %s is of %s; sluice diff --run %[1]s PATH --charts compares it with a checkout", id, object)
	}
	spec, err := parseFlagFile("with", file, func(content []byte) (api.KustomizationSpec, error) {
		return replay.ReadKustomization(content, run.First().Object)
	})
	if err != nil {
		return replay.Trial{}, err
	}
	return r.Try(ctx, run, spec)
}
