package cli

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sluice-gitops/sluice/internal/provenance/findings"
)

// recordedFlags name runs of the log, in place of a checkout.
type recordedFlags struct {
	ids    []string
	record recordFlags
	// at is the --at of render, which reads the record as --run does.
	at string
	// replacesPath is true if --run is given instead of PATH.
	replacesPath bool
	// forCheckout and forStore name the flags that apply only to a checkout, and only to the store.
	forCheckout, forStore []string
}

// registerWithRun is register for a command that also takes --run.
func (f *checkoutFlags) registerWithRun(command *cobra.Command) {
	flags := command.Flags()
	r := &f.recorded
	f.register(command)
	flags.VisitAll(func(flag *pflag.Flag) { r.forCheckout = append(r.forCheckout, flag.Name) })
	r.record.register(flags, true)
	flags.VisitAll(func(flag *pflag.Flag) {
		if !slices.Contains(r.forCheckout, flag.Name) {
			r.forStore = append(r.forStore, flag.Name)
		}
	})
	flags.StringArrayVar(&r.ids, "run", nil, "read the recorded run `ID`, and the Kustomizations and HelmReleases below it as they were then")
}

// pathOrRun accepts from least to most arguments, of which the first may be PATH. With --run, none is.
func (r *recordedFlags) pathOrRun(least, most int) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		switch {
		case len(r.ids) == 0:
			return cobra.RangeArgs(max(least, 1), most)(command, args)
		case len(r.ids) > 1:
			return usagef("give --run once")
		case len(args) >= most:
			return usagef("give PATH or --run, not both")
		}
		r.replacesPath = true
		return cobra.MinimumNArgs(least)(command, args)
	}
}

// checkFlags refuses the flags for a store without --run, and those for a checkout if none is rendered.
func (r *recordedFlags) checkFlags(command *cobra.Command, rendersCheckout bool) error {
	for _, name := range r.forStore {
		if len(r.ids) == 0 && r.at == "" && command.Flags().Changed(name) {
			return usagef("--%s is for --run", name)
		}
	}
	for _, name := range r.forCheckout {
		if !rendersCheckout && command.Flags().Changed(name) {
			return usagef("--%s is for a checkout, and a recorded run is not rendered again", name)
		}
	}
	return r.record.checkOwn(command.Flags())
}

// withRuns calls use with the report of the checkout in paths or, if there is none, of the last --run.
func (f *checkoutFlags) withRuns(command *cobra.Command, paths []string, use func(*session) error) error {
	r := &f.recorded
	if r.replacesPath {
		paths = nil
	}
	if err := r.checkFlags(command, len(paths) > 0); err != nil {
		return err
	}
	if len(r.ids) == 0 {
		return f.withReport(command, paths[0], use)
	}
	return r.withHistory(command, func(s *session) error {
		if len(paths) > 0 {
			return f.withCheckout(command, s, paths[0], use)
		}
		if err := f.readLastRun(command.Context(), s); err != nil {
			return err
		}
		return s.reportFailures(use(s))
	})
}

// withHistory opens the store or the bundle for use. It buffers all output until the store is closed, so that a
// waiting pager cannot keep the data folder locked.
func (r *recordedFlags) withHistory(command *cobra.Command, use func(*session) error) error {
	console := newConsole(command)
	past, done, err := r.record.openHistory(command.Context(), console.Stderr)
	if err != nil {
		return err
	}
	flush := console.Buffer()
	err = use(&session{console: console, history: past})
	done()
	return cmp.Or(flush(), err)
}

// readLastRun sets the session's report to that of the last --run.
func (f *checkoutFlags) readLastRun(ctx context.Context, s *session) error {
	schemas, err := f.schemas.catalog("")
	if err != nil {
		return err
	}
	runs, err := s.history.Family(ctx, f.recorded.ids[len(f.recorded.ids)-1])
	if err != nil {
		return err
	}
	s.Report, err = findings.Explain(runs, findings.Options{Partial: true, Schemas: schemas})
	return err
}
