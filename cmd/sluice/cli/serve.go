package cli

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/sluice-gitops/sluice/api/plugin"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/controller"
)

type serveOptions struct {
	store    storeFlags
	roles    roleFlags
	lease    leaseFlags
	plugins  pluginFlags
	keep     retentionFlags
	guard    guardFlags
	sops     sopsFlags
	gates    featureGates
	tenancy  tenancyFlags
	apply    applyFlags
	sources  sourceFlags
	listen   listenFlags
	logLevel string
	strict   bool
}

func newServeCommand(compiled []plugin.Plugin) *cobra.Command {
	options := serveOptions{plugins: pluginFlags{compiled: compiled}}
	command := &cobra.Command{
		Use:   "serve",
		Short: "Reconcile the sources, Kustomizations and HelmReleases of the cluster of $KUBECONFIG",
		Long: `Serve reconciles until it is stopped. It keeps the log in a data folder, or on
outside NATS servers, where any number of processes can share the work.`,
		Example: `  sluice serve --data-dir /var/lib/sluice --listen 127.0.0.1:9440
  sluice serve --nats nats://nats:4222 --key-file /etc/sluice/key --stages build,patch`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			logger, err := newServeLogger(command.ErrOrStderr(), options.logLevel)
			if err != nil {
				return err
			}
			if err := options.check(); err != nil {
				return err
			}
			if err := options.serve(command.Context(), logger); command.Context().Err() == nil {
				return err
			}
			return nil // told to stop, perhaps while starting
		},
	}
	flags := command.Flags()
	options.store.registerHost(flags)
	options.roles.register(flags)
	options.lease.register(flags)
	options.plugins.register(flags)
	options.keep.register(flags)
	options.guard.register(flags)
	options.gates.register(flags)
	options.tenancy.register(flags)
	options.apply.register(flags)
	options.sources.register(flags)
	options.sops.register(flags)
	flags.BoolVar(&options.strict, "strict", false, "fail every run that has a patch which matches nothing")
	options.listen.register(flags)
	flags.StringVar(&options.logLevel, "log-level", "info", "log at `LEVEL` and above: debug, info, warn or error")
	return command
}

func (o *serveOptions) check() error {
	if err := o.plugins.load(); err != nil {
		return err
	}
	if err := cmp.Or(o.roles.check(o.plugins.names()), o.plugins.require(o.roles.has), o.lease.check(), o.keep.check(), o.guard.check()); err != nil {
		return err
	}
	return o.sources.check(o.roles.has(watchRole))
}

// lossInterval is how often serve makes sure that NATS still has its log.
const lossInterval = 5 * time.Second

func (o *serveOptions) serve(ctx context.Context, logger *zap.Logger) error {
	events, key, err := o.store.host(ctx)
	if err != nil {
		return err
	}
	defer events.Close()
	runs, err := engine.New(ctx, events, key, logger)
	if err != nil {
		return err
	}
	hub, err := o.connect(ctx, runs)
	if err != nil {
		return err
	}
	workers, err := o.workers(runs, hub)
	if err != nil {
		return err
	}
	probes := newProbes(events)
	measures, err := o.startTelemetry(ctx, runs, workers, probes.mux, logger)
	if err != nil {
		return err
	}
	defer measures.stop()

	parts := []manager.RunnableFunc{
		func(ctx context.Context) error { return runs.Work(ctx, workers...) },
		func(ctx context.Context) error { return events.AwaitLoss(ctx, lossInterval) },
	}
	var mgr manager.Manager
	if o.roles.has(watchRole) {
		if mgr, err = o.watcher(ctx, runs, hub, logger); err != nil {
			return err
		}
		if err := errors.Join(probes.awaitCaches(mgr), measures.watch(mgr)); err != nil {
			return err
		}
		parts = append(parts, mgr.Start)
	}
	if o.listen.address != "" {
		server, err := newHTTPServer(ctx, "health probe", "--listen", o.listen.address, probes.mux)
		if err == nil && mgr != nil {
			err = o.addPage(ctx, probes.mux, server.Listener.Addr(), mgr, runs, hub)
		}
		if err != nil {
			return err
		}
		parts = append(parts, server.Start)
	}
	logger.Info("serving", zap.Strings("stages", o.roles.names))
	running, ctx := errgroup.WithContext(ctx)
	for _, part := range parts {
		running.Go(func() error { return part(ctx) })
	}
	return running.Wait()
}

// watcher returns what starts runs, writes status and keeps the log in shape.
func (o *serveOptions) watcher(ctx context.Context, runs *engine.Engine, hub hubCluster, logger *zap.Logger) (manager.Manager, error) {
	var options manager.Options
	if o.store.natsURL != "" { // a data folder has one host, by its lock
		if err := o.lease.elect(ctx, hub.client, o.sources.scope.Selector, &options); err != nil {
			return nil, err
		}
	}
	if o.sources.scope.Helm {
		warnOfHelmController(ctx, hub.client, logger)
	}
	mgr, err := newManager(hub.config, options)
	if err != nil {
		return nil, err
	}
	err = o.sources.watch(ctx, mgr, runs, controller.Options{
		LenientVariables:     o.gates.lenientVariables,
		StrictPatches:        o.strict,
		NoCrossNamespaceRefs: o.tenancy.noCrossNamespaceRefs,
		NoRemoteBases:        o.tenancy.noRemoteBases,
		AdditiveReadyExpr:    o.gates.additiveReadyExpr,
		Guard:                o.guard.policy(),
		Plugins:              o.plugins.settings(),
		Agents:               hub.agents,
		Targets:              hub.targets,
	})
	if err != nil {
		return nil, err
	}
	return mgr, errors.Join(o.keep.add(mgr, runs, logger), addIndexer(mgr, runs, logger))
}
