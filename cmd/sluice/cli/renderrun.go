package cli

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/output"
	"github.com/sluice-gitops/sluice/internal/history"
	"github.com/sluice-gitops/sluice/stages"
)

func checkRenderFlags(command *cobra.Command, recorded *recordedFlags, paths []string) error {
	flags := command.Flags()
	for _, name := range []string{"at", "kustomization", "cluster"} {
		switch {
		case !flags.Changed(name):
		case flags.Lookup(name).Value.String() == "":
			return usagef("--%s is empty", name)
		case !flags.Changed("at"):
			return usagef("--%s is for --at", name)
		}
	}
	given := len(paths) + len(recorded.ids)
	if recorded.at != "" {
		given++
	}
	if given != 1 {
		return usagef("render takes one of PATH, --run ID and --at TIME")
	}
	return recorded.checkFlags(command, len(paths) > 0)
}

// printRecorded prints the session's recorded runs, and says which of them the cluster did not get.
func (s *session) printRecorded(ctx context.Context, format output.Format) error {
	var renders []output.RecordedRender
	for _, run := range s.Records() {
		if run.Skipped {
			s.console.Stderr.Note(run.Label()+" is left out", "the record has no run of it from that time")
			continue
		}
		events, err := s.history.Run(ctx, run.ID)
		if err != nil {
			return err
		}
		last := events.Last()
		applied := last.Passed(string(stages.Apply))
		renders = append(renders, output.RecordedRender{Owner: last.Object, Revision: last.Revision, Applied: applied, Run: run})
		if !applied && run.Complete() {
			s.console.Stderr.Note(run.Label()+" was not applied in full", "run "+run.ID+" stopped at "+last.Stage+"; render --at shows what was running")
		}
	}
	return s.console.Stdout.RecordedRenders(renders, format)
}

// renderAt prints what was applied at the time of --at. It fails if that is not known of an owner.
func (r *recordedFlags) renderAt(command *cobra.Command, owners *logFilters, format output.Format) error {
	_, moment, err := parseMoment(r.at, time.Now())
	if err != nil {
		return usagef("--at %s: %w", r.at, err)
	}
	var query history.Query
	if err := owners.selectOwner(&query); err != nil {
		return err
	}
	return r.withHistory(command, func(s *session) error {
		all, err := s.history.RunningAt(command.Context(), query, moment)
		if err != nil {
			return err
		}
		if len(all) == 0 {
			return errors.New("the record has nothing that was applied by " + moment.Format(time.DateTime))
		}
		var renders []output.RecordedRender
		var incomplete error
		for _, running := range all {
			if running.Partial != "" {
				s.console.Stderr.Note(running.Owner.String()+" also had a part of a later render", "run "+running.Partial+" failed after it had written some objects")
			}
			if running.Run == nil {
				s.console.Stderr.Note(running.Owner.String()+" is left out", "the record has lost its runs from that time, or has no full apply among them")
				incomplete = errReported
				continue
			}
			renders = append(renders, output.RecordedRender{Owner: running.Owner, Revision: running.Revision, Applied: true, Run: running.Run})
		}
		return cmp.Or(s.console.Stdout.RecordedRenders(renders, format), incomplete)
	})
}
