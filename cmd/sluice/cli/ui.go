package cli

import (
	"context"
	"maps"
	"net/http"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/sluice-gitops/sluice/api/plugin"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/server"
	"github.com/sluice-gitops/sluice/internal/web"
)

func newUICommand(compiled []plugin.Plugin) *cobra.Command {
	checkout := checkoutFlags{plugins: pluginFlags{compiled: compiled}}
	command := &cobra.Command{
		Use:   "ui [PATH...]",
		Short: "Show a checkout's runs, patches and objects on a web page",
		Long: `UI renders each PATH, or with none every cluster of the repository, and serves the
page that sluice serve has for a cluster. It renders again whenever a file is
saved, and updates the page.`,
		Example: `  sluice ui
  sluice ui clusters/production --charts --listen 127.0.0.1:0`,
	}
	checkout.register(command)
	checkout.schemas.register(command.Flags())
	address := command.Flags().String("listen", "127.0.0.1:9441", "serve the page at `ADDR`, which must be on loopback")
	command.RunE = func(command *cobra.Command, args []string) error {
		if !web.IsLoopback(*address) {
			return usagef("--listen %s: with no cluster to check a token, the page must stay on loopback", *address)
		}
		s := &session{console: newConsole(command)}
		err := checkout.withPreviewer(command.Context(), s, args, func() error { return s.servePage(command.Context(), *address) })
		if command.Context().Err() != nil {
			return nil // stopped by a signal
		}
		return err
	}
	return command
}

func (s *session) servePage(ctx context.Context, address string) error {
	running, ctx := errgroup.WithContext(ctx)
	var clusters []web.CheckoutCluster
	var folders []string
	for _, c := range s.clusters {
		clusters = append(clusters, web.CheckoutCluster{Options: c.Options, Checks: c.checks})
		folders = append(slices.AppendSeq(folders, maps.Values(c.Options.Folders)), c.Options.Root)
	}
	records := web.NewCheckout(s.previewer, clusters...)
	mux := http.NewServeMux()
	page, err := server.Listen(ctx, "page", "--listen", address, mux)
	if err != nil {
		return err
	}
	defer page.Listener.Close()
	guard, link := web.NewLoopbackGuard(nil, page.Listener.Addr())
	mux.Handle("/", web.Handler(ctx, records, guard))
	edits, err := web.WatchFolders(ctx, slices.Compact(slices.Sorted(slices.Values(folders))))
	if err == nil {
		err = records.Render(ctx)
	}
	if err != nil {
		return err
	}
	s.console.Stderr.Linef("Open %s", link)
	running.Go(func() error { return page.Start(ctx) })
	for range edits {
		if err := records.Render(ctx); err != nil && ctx.Err() == nil {
			s.console.Stderr.Problem(err)
		}
	}
	return running.Wait()
}
