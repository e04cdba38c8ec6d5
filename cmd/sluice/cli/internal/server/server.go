// Package server assembles the process that sluice serve runs: the workers of its roles, the
// controllers, and the HTTP endpoints.
//
// Start at [Run]. The command's flags fill its [Options].
package server

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/kube"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/pluginconfig"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/workers"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/exclusive"
	"github.com/sluice-gitops/sluice/internal/controller/setup"
	"github.com/sluice-gitops/sluice/internal/remote/agent"
	"github.com/sluice-gitops/sluice/internal/remote/child"
	"github.com/sluice-gitops/sluice/internal/telemetry"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/fetch"
	"github.com/sluice-gitops/sluice/stages/kit/cloud"
	"github.com/sluice-gitops/sluice/stages/kit/target"
	"github.com/sluice-gitops/sluice/store"
)

// storeCheckInterval is how often serve checks that NATS still has the log.
const storeCheckInterval = 5 * time.Second

// Options configure [Run].
type Options struct {
	// Roles say which part of the work this process does.
	Roles   workers.Roles
	Plugins pluginconfig.Set
	Logger  *zap.Logger
	// Children run the stages that execute users' input.
	Children *child.Pool
	// TraceExporter is nil if traces are off.
	TraceExporter sdktrace.SpanExporter

	// Controller has the controllers' settings. Run fills in their connections and plug-ins.
	Controller controller.Options
	// Targets says as whom Sluice acts in a cluster.
	Targets    target.Options
	Apply      workers.ApplyOptions
	SOPS       workers.SOPSOptions
	SSH        fetch.SSHAlgorithms
	Identities workers.Identities
	// Concurrent, unless it is 0, bounds the objects of one kind that a stage works on at once.
	Concurrent int

	// LeaderElection is for a store that several processes share. A data folder has a lock instead.
	LeaderElection bool
	LeaseDuration  time.Duration
	Retention      Retention
	Endpoints      Endpoints
}

// server is the state of one call of [Run].
type server struct {
	Options
	engine *engine.Engine
	// These are nil unless a role needs them.
	config  *rest.Config
	client  client.Client
	targets *target.Resolver
	agents  *agent.Hub
	cloud   *cloud.Logins
	claim   *exclusive.Claim
}

// Run serves the store that events and key open, until ctx ends or a part of the process fails.
func Run(ctx context.Context, events *bus.Bus, key store.Key, options Options) error {
	runs, err := engine.New(ctx, events, key, options.Logger)
	if err != nil {
		return err
	}
	if !events.Embedded() {
		defer register(ctx, events, key, options.Logger)()
	}
	s := &server{Options: options, engine: runs}
	if err := s.connect(ctx); err != nil {
		return err
	}
	ownWorkers := s.workers()
	instruments, err := startTelemetry(ctx, runs, ownWorkers, s.TraceExporter, s.Logger)
	if err != nil {
		return err
	}
	defer instruments.stop()
	probes := newProbes(runs)
	probes.mux.Handle("GET /metrics", instruments.handler())

	parts := []manager.RunnableFunc{
		func(ctx context.Context) error { return runs.Work(ctx, ownWorkers...) },
		func(ctx context.Context) error { return events.AwaitLoss(ctx, storeCheckInterval) },
	}
	var mgr manager.Manager
	if s.Roles.Has(workers.ControllerRole) {
		mgr, err = s.newControllers(ctx)
		if err != nil {
			return err
		}
		if err := probes.awaitCaches(mgr); err != nil {
			return err
		}
		parts = append(parts, mgr.Start)
	}
	if s.Endpoints.Listen != "" {
		listener, err := Listen(ctx, "health probe", "--listen", s.Endpoints.Listen, probes.mux)
		if err != nil {
			return err
		}
		if mgr != nil {
			instruments.registry.MustRegister(telemetry.NewStore(runs, s.Retention.Bound))
			pageErr := s.addPage(ctx, mgr, probes.mux, listener.Listener.Addr())
			metricsErr := instruments.addControllerMetrics(mgr, s.Controller.Scope, s.Plugins.Names())
			if err := errors.Join(pageErr, metricsErr); err != nil {
				return err
			}
		}
		parts = append(parts, listener.Start)
	}

	s.Logger.Info("serving", zap.Strings("stages", s.Roles))
	defer s.Logger.Info("stopped")
	running, ctx := errgroup.WithContext(ctx)
	for _, part := range parts {
		running.Go(func() error { return part(ctx) })
	}
	return running.Wait()
}

// connect opens only the connections to the cluster that the roles need.
func (s *server) connect(ctx context.Context) (err error) {
	access := s.Roles.Access()
	if access == stages.NoAccess {
		return nil
	}
	s.config, s.client, err = kube.Connect()
	if err != nil {
		return err
	}
	s.cloud = cloud.New(s.client)
	if access == stages.SecretAccess {
		return nil
	}
	if s.Roles.Has(workers.ControllerRole) {
		if err := setup.CheckCRDs(ctx, s.client, s.Controller.Scope, s.Logger); err != nil {
			return err
		}
	}
	s.Targets.Cloud = s.cloud.Clusters(s.Identities.KubeConfig)
	s.Targets.Tunnel = func(namespace string, spec *api.KustomizationSpec) http.RoundTripper {
		return s.agents.Tunnel(namespace, spec)
	}
	s.targets, err = target.NewResolver(s.config, s.Targets)
	if err != nil {
		return err
	}
	s.agents = agent.NewHub(s.engine.Bus, s.targets.Own().Client)
	return nil
}

// workers returns the workers of the roles, for built-in stages and plug-ins.
func (s *server) workers() []engine.Worker {
	builtin := workers.ForCluster(workers.Cluster{
		Client:      s.client,
		Targets:     s.targets,
		Agents:      s.agents,
		Namespace:   kube.RuntimeNamespace(),
		FluxSources: s.Controller.Scope.FluxSources,
		Apply:       s.Apply,
		SOPS:        s.SOPS,
		SSH:         s.SSH,
		Cloud:       s.cloud,
		Identities:  s.Identities,
	}, s.Roles, s.Children)
	plugins := slices.DeleteFunc(s.Plugins.Workers(s.engine.Bus.Line()), func(worker engine.Worker) bool { return !s.Roles.Has(worker.Name) })
	return workers.Bounded(append(builtin, plugins...), s.Concurrent)
}
