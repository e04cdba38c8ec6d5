package cli

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sluice-gitops/sluice/internal/provenance/findings"
)

// recordedFlags name runs of the log, in place of a checkout.
type recordedFlags struct {
	ids   []string
	store storeFlags
	// alone says that --run stands in for PATH.
	alone bool
	// forCheckout and forStore name the flags that mean something for only one of the two.
	forCheckout, forStore []string
}

// registerWithRun is register for a command that also takes --run.
func (f *checkoutFlags) registerWithRun(command *cobra.Command) {
	flags, r := command.Flags(), &f.recorded
	f.register(command)
	flags.VisitAll(func(flag *pflag.Flag) { r.forCheckout = append(r.forCheckout, flag.Name) })
	r.store.register(flags)
	flags.VisitAll(func(flag *pflag.Flag) {
		if !slices.Contains(r.forCheckout, flag.Name) {
			r.forStore = append(r.forStore, flag.Name)
		}
	})
	flags.StringArrayVar(&r.ids, "run", nil, "read the recorded run `ID`, and the Kustomizations and HelmReleases below it as they were then")
}

// pathOrRun wants PATH or one --run, beside a number of other arguments. With any of those, PATH can be left out.
func (r *recordedFlags) pathOrRun(others int) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		switch {
		case len(r.ids) == 0:
			return cobra.RangeArgs(1, others+1)(command, args)
		case len(r.ids) > 1:
			return usagef("give --run once")
		case len(args) > others:
			return usagef("give PATH or --run, not both")
		}
		r.alone = true
		return cobra.ExactArgs(others)(command, args)
	}
}

// withRuns hands use the report of the checkout in paths or, if there is none, of the last --run.
func (f *checkoutFlags) withRuns(command *cobra.Command, paths []string, use func(*session) error) error {
	r := &f.recorded
	if r.alone {
		paths = nil
	}
	for _, name := range r.forStore {
		if len(r.ids) == 0 && command.Flags().Changed(name) {
			return usagef("--%s is for --run", name)
		}
	}
	for _, name := range r.forCheckout {
		if len(paths) == 0 && command.Flags().Changed(name) {
			return usagef("--%s is for a checkout, and a recorded run is not rendered again", name)
		}
	}
	if len(r.ids) == 0 {
		return f.withReport(command, paths[0], use)
	}
	return r.withHistory(command, func(s *session) (err error) {
		if len(paths) > 0 {
			return f.withCheckout(command, s, paths[0], use)
		}
		if s.Report, err = s.recall(command.Context(), r.ids[len(r.ids)-1]); err != nil {
			return err
		}
		return s.conclude(use(s))
	})
}

// withHistory holds back all output while the store is open, so that a pager cannot keep serve out of its data folder.
func (r *recordedFlags) withHistory(command *cobra.Command, use func(*session) error) error {
	visited, err := r.store.visit(command.Context())
	if err != nil {
		return err
	}
	s := &session{console: newConsole(command)}
	var results, remarks bytes.Buffer
	s.console.stdout.out, s.console.stderr.out, s.console.stderr.terminal = &results, &remarks, false
	if s.history, err = openHistory(command.Context(), &r.store, visited); err == nil {
		err = use(s)
	}
	visited.Close()
	_, unwritten := results.WriteTo(command.OutOrStdout())
	_, _ = remarks.WriteTo(command.ErrOrStderr())
	return cmp.Or(unwritten, err)
}

func (s *session) recall(ctx context.Context, id string) (*findings.Report, error) {
	runs, err := s.history.Family(ctx, id)
	if err != nil {
		return nil, err
	}
	return findings.Explain(runs, findings.Options{Partial: true})
}
