package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/output"
	"github.com/sluice-gitops/sluice/internal/history"
	"github.com/sluice-gitops/sluice/internal/history/bundle"
	"github.com/sluice-gitops/sluice/internal/view"
	"github.com/sluice-gitops/sluice/internal/web"
	"github.com/sluice-gitops/sluice/store"
)

type logOptions struct {
	record  recordFlags
	server  serverFlag
	filters logFilters
	format  output.Format
	follow  bool
	reindex bool
	// notWithServer names the flags of the store.
	notWithServer []string

	query   history.Query
	console *output.Console
	// showsRun is set if an ID is given.
	showsRun bool
	// client is set with --server.
	client *web.Client
}

func newLogCommand() *cobra.Command {
	var options logOptions
	command := &cobra.Command{
		Use:   "log [ID]",
		Short: "List runs or what they changed, or show the events of one run",
		Long: `List the newest runs, oldest first, or show the events of the run ID.
The number before an ID's dash is enough.

With --changes, --applied, --object, --field or --patch, it lists what the runs
changed, and which step did that. Filters combine.

It reads a store, whether or not serve is running, or a bundle. Only changes, commits
and --revision need the key.`,
		Example: `  sluice log -k flux-system/apps --follow
  sluice log --failed --since 24h
  sluice log --cluster local --since 2026-03 --until 2026-03 --applied
  sluice log --object Deployment/shop/cart --field spec.replicas
  sluice log --patch clusters/production/apps.yaml:18 --since 30d`,
		Args: cobra.MaximumNArgs(1),
		RunE: options.run,
	}
	flags := command.Flags()
	options.record.register(flags, true)
	flags.VisitAll(func(flag *pflag.Flag) { options.notWithServer = append(options.notWithServer, flag.Name) })
	options.server.register(flags)
	options.filters.register(flags)
	flags.StringVarP((*string)(&options.format), "output", "o", "text", "print `FORMAT`: text or json")
	flags.BoolVarP(&options.follow, "follow", "f", false, "keep running, and print each run or change when its run ends")
	flags.BoolVar(&options.reindex, "reindex", false, "rebuild the index from the log first")
	return command
}

func (o *logOptions) run(command *cobra.Command, args []string) (err error) {
	ctx := command.Context()
	if o.format != output.Text && o.format != output.JSON {
		return usagef("--output must be text or json, not %q", o.format)
	}
	o.query, err = o.filters.query()
	if err != nil {
		return err
	}
	o.client, err = o.server.connect(append(o.notWithServer, "follow", "reindex"))
	if err != nil {
		return err
	}
	if err := o.record.checkOwn(command.Flags()); err != nil {
		return err
	}
	if needsStore := o.follow || o.reindex; needsStore && o.record.bundle != "" {
		return usagef("--follow and --reindex are for a store, not for --bundle")
	}
	o.console = newConsole(command)
	if len(args) > 0 {
		if o.follow || o.reindex || o.filters.isSet() {
			return usagef("give an ID, or filters, --follow and --reindex, not both")
		}
		o.showsRun = true
		return o.showRun(ctx, args[0])
	}
	found, window, err := o.read(ctx)
	if err != nil {
		return err
	}
	found, hasMore := newest(found, o.query.Limit)
	if hasMore {
		o.console.Stderr.Hint("There are earlier entries; --limit shows more.")
	}
	if len(found.InGap) > 0 {
		o.console.Stderr.Hint("The period starts or ends where the log has lost runs, such as those of " + found.InGap[0].String() + "; sluice verify lists the gaps.")
	}
	if o.follow {
		return o.followFrom(ctx, found, window)
	}
	if o.format == output.Text && o.filters.isSet() && len(found.Runs)+len(found.Changes) == 0 {
		o.console.Stderr.Hint("Nothing in the kept runs matches.")
	}
	return o.console.Stdout.Listing(found, o.format)
}

// read closes the store before anything is printed, so that a waiting pager cannot keep the data folder locked.
func (o *logOptions) read(ctx context.Context) (found view.Listing, window history.Window, err error) {
	query := o.query
	if query.Limit > 0 {
		query.Limit++ // to learn whether there are more
	}
	if o.client != nil {
		answer, err := o.client.Log(ctx, query, o.filters.wantChanges())
		return answer, window, err
	}
	past, done, err := o.visit(ctx)
	if err != nil {
		return found, window, err
	}
	defer done()
	if o.reindex {
		err = past.Rebuild(ctx)
	}
	if err == nil {
		window, err = past.Advance(ctx, window)
	}
	if err != nil {
		return found, window, err
	}
	found, err = o.list(ctx, past, past.Runs, query, window)
	if err == nil {
		found.InGap, err = past.InGap(ctx, query)
	}
	return found, window, err
}

// visit opens the bundle or the store. The caller calls done.
func (o *logOptions) visit(ctx context.Context) (_ *history.History, done func(), err error) {
	if o.record.bundle != "" {
		return o.record.openHistory(ctx, o.console.Stderr)
	}
	events, err := o.record.store.visit(ctx)
	if err != nil {
		return nil, nil, err
	}
	past, err := o.open(ctx, events)
	if err != nil {
		events.Close()
	}
	return past, events.Close, err
}

// open needs the key only if the query needs the index. For one run, the key adds the commits.
func (o *logOptions) open(ctx context.Context, b *bus.Bus) (*history.History, error) {
	needsKey := o.filters.wantChanges() || o.query.Revision != "" || o.reindex
	if needsKey {
		return o.openWithKey(ctx, b)
	}
	if o.showsRun {
		if past, err := o.openWithKey(ctx, b); err == nil {
			return past, nil
		}
	}
	return history.New(b, nil), nil
}

func (o *logOptions) openWithKey(ctx context.Context, b *bus.Bus) (*history.History, error) {
	key, err := o.record.store.key()
	if err != nil {
		return nil, err
	}
	content, err := store.OpenPayloads(ctx, b, key)
	return history.New(b, content), err
}

type runLister func(context.Context, history.Query, history.Window) ([]store.Run, error)

func (o *logOptions) list(ctx context.Context, past *history.History, listRuns runLister, query history.Query, window history.Window) (view.Listing, error) {
	if o.filters.wantChanges() {
		changes, err := past.Changes(ctx, query, window)
		return view.ListChanges(changes), err
	}
	found, err := listRuns(ctx, query, window)
	return view.ListRuns(found), err
}

func (o *logOptions) showRun(ctx context.Context, id string) error {
	run, err := o.readRun(ctx, id)
	if err != nil {
		return err
	}
	return o.console.Stdout.Run(run, o.format)
}

// readRun leaves out the commits of a run if it has no key for them.
func (o *logOptions) readRun(ctx context.Context, id string) (view.Run, error) {
	if o.client != nil {
		return o.client.Run(ctx, id)
	}
	past, done, err := o.visit(ctx)
	if err != nil {
		return view.Run{}, err
	}
	defer done()
	run, err := past.Run(ctx, id)
	if err != nil {
		return view.Run{}, err
	}
	brought, err := past.Commits(ctx, run)
	if errors.Is(err, bundle.ErrSealed) {
		err = nil
	}
	return view.ShowRun(run, brought), err
}

// newest returns the last limit entries of listing, or all for 0, and whether any were left out.
func newest(listing view.Listing, limit int) (_ view.Listing, hasMore bool) {
	if limit == 0 || len(listing.Runs)+len(listing.Changes) <= limit {
		return listing, false
	}
	listing.Runs = listing.Runs[max(len(listing.Runs)-limit, 0):]
	listing.Changes = listing.Changes[max(len(listing.Changes)-limit, 0):]
	return listing, true
}
