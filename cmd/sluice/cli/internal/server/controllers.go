package server

import (
	"context"
	"errors"

	"go.uber.org/zap"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/kube"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/exclusive"
	"github.com/sluice-gitops/sluice/internal/controller/notify"
	"github.com/sluice-gitops/sluice/internal/controller/setup"
	"github.com/sluice-gitops/sluice/internal/controller/source"
	"github.com/sluice-gitops/sluice/internal/controller/webhook"
	"github.com/sluice-gitops/sluice/internal/history"
	"github.com/sluice-gitops/sluice/store"
)

// newControllers returns a manager with all that the controller role runs: the reconcilers,
// their HTTP endpoints, retention and the history's indexer.
func (s *server) newControllers(ctx context.Context) (manager.Manager, error) {
	mgr, err := s.newManager(ctx)
	if err != nil {
		return nil, err
	}
	core, err := typedcorev1.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	options := s.Controller
	options.Plugins = s.Plugins.Settings()
	options.Targets = s.targets
	options.Agents = s.agents
	options.Events = notify.NewRecorder(ctx, core.Events(""), mgr.GetScheme(), s.Endpoints.Events)
	besideRival, err := s.addClaim(ctx, mgr)
	if err != nil {
		return nil, err
	}
	options.Pauses = []*controller.Pause{besideRival}
	if s.Endpoints.Storage != "" {
		artifacts := source.Handler(controller.NewEnv(mgr, s.engine, options))
		bound, err := addEndpoint(ctx, mgr, "storage", s.Endpoints.Storage, artifacts)
		if err != nil {
			return nil, err
		}
		options.StorageURL = s.Endpoints.storageURL(bound)
	}
	if s.Endpoints.Webhook != "" {
		hooks := webhook.Handler(client.WithFieldOwner(mgr.GetClient(), controller.FieldManager), mgr.GetAPIReader())
		if _, err := addEndpoint(ctx, mgr, "webhook", s.Endpoints.Webhook, hooks); err != nil {
			return nil, err
		}
	}
	env := controller.NewEnv(mgr, s.engine, options)
	if err := setup.Controllers(ctx, mgr, env); err != nil {
		return nil, err
	}
	logElection := manager.RunnableFunc(func(context.Context) error {
		s.Logger.Info("leading the controllers")
		return nil
	})
	return mgr, errors.Join(s.addRetention(mgr, env), s.addIndexer(mgr), mgr.Add(logElection))
}

func (s *server) newManager(ctx context.Context) (manager.Manager, error) {
	scheme, err := controller.NewScheme()
	if err != nil {
		return nil, err
	}
	options := manager.Options{
		Scheme:  scheme,
		Cache:   cache.Options{DefaultTransform: cache.TransformStripManagedFields()},
		Metrics: metrics.Options{BindAddress: "0"},
	}
	if s.LeaderElection {
		lease := leaderLease(s.Controller.Scope.Selector)
		if err := prepareLease(ctx, s.client, lease); err != nil {
			return nil, err
		}
		options.LeaderElection = true
		options.LeaderElectionReleaseOnCancel = true
		options.LeaderElectionNamespace = lease.Namespace
		options.LeaderElectionID = lease.Name
		options.LeaseDuration = new(s.LeaseDuration)
		options.RenewDeadline = new(s.LeaseDuration * 2 / 3)
		options.RetryPeriod = new(s.LeaseDuration / 8)
	}
	config := rest.CopyConfig(s.config)
	config.WarningHandlerWithContext = rest.NoWarnings{} // the API server warns about the name of Flux's finalizer on every write
	return manager.New(config, options)
}

// addClaim returns a pause that is set while another reconciler runs, and until that has been checked.
func (s *server) addClaim(ctx context.Context, mgr manager.Manager) (*controller.Pause, error) {
	id, err := store.ID(ctx, s.engine.Bus)
	if err != nil {
		// serve must start on a full store. Only the store's restored backups share this id.
		s.Logger.Warn("cannot give the store an id", zap.Error(err))
		id = s.engine.Content.Digest([]byte("the id of the store"))
	}
	s.claim = &exclusive.Claim{
		Cluster: s.client, Scope: s.Controller.Scope, StoreID: id, Namespace: kube.RuntimeNamespace(),
		Elected: mgr.Elected(), Pause: &controller.Pause{}, Logger: s.Logger,
	}
	s.claim.Pause.Set(true)
	return s.claim.Pause, mgr.Add(onEveryReplica(s.claim.Run))
}

// addIndexer keeps the history's index current, so that a query has little to catch up on.
func (s *server) addIndexer(mgr manager.Manager) error {
	warn := func(err error) { s.Logger.Warn("cannot index the log", zap.Error(err)) }
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		return history.New(s.engine.Bus, s.engine.Content).Maintain(ctx, warn)
	}))
}

// onEveryReplica is a runnable that starts once the caches are filled, whether or not this process is the leader.
type onEveryReplica func(context.Context) error

func (run onEveryReplica) Start(ctx context.Context) error { return run(ctx) }

func (onEveryReplica) NeedLeaderElection() bool { return false }
