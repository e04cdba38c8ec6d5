package cli

import (
	"context"
	"encoding/json"
	"io"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/history"
	"github.com/sluice-gitops/sluice/internal/view"
	"github.com/sluice-gitops/sluice/internal/web"
	"github.com/sluice-gitops/sluice/store"
)

type logOptions struct {
	store   storeFlags
	server  serverFlag
	filters logFilters
	output  string
	follow  bool
	reindex bool
	// notWithServer names the flags of the store.
	notWithServer []string

	query   history.Query
	console *console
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

It works whether or not serve is running. Only changes and --revision need the key.`,
		Example: `  sluice log -k flux-system/apps --follow
  sluice log --cluster local --since 2026-03 --until 2026-03 --applied
  sluice log --object Deployment/shop/cart --field spec.replicas
  sluice log --patch clusters/production/apps.yaml:18 --since 30d`,
		Args: cobra.MaximumNArgs(1),
		RunE: options.run,
	}
	flags := command.Flags()
	options.store.register(flags)
	flags.VisitAll(func(flag *pflag.Flag) { options.notWithServer = append(options.notWithServer, flag.Name) })
	options.server.register(flags)
	options.filters.register(flags)
	flags.StringVarP(&options.output, "output", "o", "text", "print `FORMAT`: text or json")
	flags.BoolVarP(&options.follow, "follow", "f", false, "go on, and print each run or change as its run ends")
	flags.BoolVar(&options.reindex, "reindex", false, "make the index anew from the log first")
	return command
}

func (o *logOptions) run(command *cobra.Command, args []string) (err error) {
	ctx := command.Context()
	if o.output != "text" && o.output != "json" {
		return usagef("--output must be text or json, not %q", o.output)
	}
	if o.query, err = o.filters.query(); err != nil {
		return err
	}
	if o.client, err = o.server.connect(append(o.notWithServer, "follow", "reindex")); err != nil {
		return err
	}
	o.console = newConsole(command)
	if len(args) > 0 {
		if o.follow || o.reindex || o.filters.narrow() {
			return usagef("give an ID, or filters, --follow and --reindex, not both")
		}
		return o.showRun(ctx, args[0])
	}
	found, window, err := o.read(ctx)
	if err != nil {
		return err
	}
	if found.cut(o.query.Limit) {
		o.console.stderr.line(faint("There are earlier ones; --limit shows more."))
	}
	if o.follow {
		return o.followFrom(ctx, found, window)
	}
	if o.output == "text" && o.filters.narrow() && len(found.Runs)+len(found.Changes) == 0 {
		o.console.stderr.line(faint("Nothing in the kept runs matches."))
	}
	return found.write(o.console.stdout, o.output)
}

// read lets go of the store before anything is printed, so that a pager cannot
// keep serve out of its data folder.
func (o *logOptions) read(ctx context.Context) (found listing, window history.Window, err error) {
	query := o.query
	if query.Limit > 0 {
		query.Limit++ // to learn whether there are more
	}
	if o.client != nil {
		answer, err := o.client.Log(ctx, query, o.filters.wantChanges())
		return listing(answer), window, err
	}
	visited, err := o.store.visit(ctx)
	if err != nil {
		return found, window, err
	}
	defer visited.Close()
	past, err := o.open(ctx, visited)
	if err == nil && o.reindex {
		err = past.Rebuild(ctx)
	}
	if err == nil {
		window, err = past.Advance(ctx, window)
	}
	if err != nil {
		return found, window, err
	}
	found, err = o.list(ctx, past, past.Runs, query, window)
	return found, window, err
}

// open asks for the key only if the query needs the index.
func (o *logOptions) open(ctx context.Context, b *bus.Bus) (*history.History, error) {
	if !o.filters.wantChanges() && o.query.Revision == "" && !o.reindex {
		return history.New(b, nil), nil
	}
	return openHistory(ctx, &o.store, b)
}

func openHistory(ctx context.Context, flags *storeFlags, b *bus.Bus) (*history.History, error) {
	key, err := flags.key()
	if err != nil {
		return nil, err
	}
	content, err := store.OpenPayloads(ctx, b, key)
	return history.New(b, content), err
}

type runLister func(context.Context, history.Query, history.Window) ([]store.Run, error)

func (o *logOptions) list(ctx context.Context, past *history.History, runs runLister, query history.Query, window history.Window) (listing, error) {
	if o.filters.wantChanges() {
		changes, err := past.Changes(ctx, query, window)
		return listing(view.ListChanges(changes)), err
	}
	found, err := runs(ctx, query, window)
	return listing(view.ListRuns(found)), err
}

func (o *logOptions) showRun(ctx context.Context, id string) error {
	run, err := o.readRun(ctx, id)
	switch {
	case err != nil:
		return err
	case o.output == "json":
		return writeLogJSON(o.console.stdout.out, view.ShowRun(run))
	}
	return writeRunEvents(o.console.stdout.out, run)
}

func (o *logOptions) readRun(ctx context.Context, id string) (store.Run, error) {
	if o.client != nil {
		return o.client.Run(ctx, id)
	}
	visited, err := o.store.visit(ctx)
	if err != nil {
		return nil, err
	}
	defer visited.Close()
	return store.NewLog(visited).Run(ctx, id)
}

func writeLogJSON[T any](out io.Writer, value T) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
