package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/controller/archive"
	"github.com/sluice-gitops/sluice/internal/install"
	"github.com/sluice-gitops/sluice/internal/remote/agent"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/fetch"
	"github.com/sluice-gitops/sluice/stages/health"
	"github.com/sluice-gitops/sluice/stages/kit/target"
	"github.com/sluice-gitops/sluice/stages/live"
	"github.com/sluice-gitops/sluice/stages/lookup"
	"github.com/sluice-gitops/sluice/stages/release"
)

const (
	applyConcurrency = 16
	// Helm waits for hooks and objects within apply. After releasePatience, up to waitingReleases do so without a slot.
	releasePatience = time.Second
	waitingReleases = 256
	// lookupConcurrency is above the core count, since a lookup also waits for its cluster.
	lookupConcurrency = 8
	// A cluster that does not answer holds a lookup's slot for lookupPatience.
	lookupPatience = 5 * time.Second
	// healthConcurrency is high since a check only waits, often for other runs.
	healthConcurrency = 1024

	// watchRole is the name in --stages of the controllers that start runs.
	watchRole = "watch"
)

// roleFlags say which part of the work a process does.
type roleFlags struct {
	names []string
	flags *pflag.FlagSet
}

func (f *roleFlags) register(flags *pflag.FlagSet) {
	f.flags = flags
	flags.StringSliceVar(&f.names, "stages", nil,
		"run only the stages in `LIST`, of "+strings.Join(allRoles(nil), ", ")+" and the plug-ins; "+watchRole+" is what starts runs (default: all)")
}

func allRoles(plugins []stages.Name) []string {
	roles := []string{watchRole}
	for _, name := range stages.Roles(plugins) {
		roles = append(roles, string(name))
	}
	return roles
}

func (f *roleFlags) check(plugins []stages.Name) error {
	all := allRoles(plugins)
	if !f.flags.Changed("stages") {
		f.names = all
	}
	if len(f.names) == 0 {
		return usagef("--stages is empty")
	}
	for _, role := range f.names {
		if !slices.Contains(all, role) {
			return usagef("--stages: %q is none of %s", role, strings.Join(all, ", "))
		}
	}
	return nil
}

// has reports whether the process has any of roles.
func (f *roleFlags) has(roles ...stages.Name) bool {
	return slices.ContainsFunc(roles, func(role stages.Name) bool { return slices.Contains(f.names, string(role)) })
}

// hubCluster is the cluster that holds the Kustomizations. A process has as much of it as its roles need.
type hubCluster struct {
	config  *rest.Config
	client  client.Client
	targets *target.Resolver
	agents  *agent.Hub
}

func (o *serveOptions) connect(ctx context.Context, runs *engine.Engine) (hub hubCluster, err error) {
	if !o.roles.has(watchRole, stages.Fetch, stages.Keys, stages.Lookup, stages.Apply, stages.Health) {
		return hub, nil
	}
	if hub.config, hub.client, err = connectCluster(); err != nil || !o.roles.has(watchRole, stages.Lookup, stages.Apply, stages.Health) {
		return hub, err
	}
	if o.roles.has(watchRole) {
		if err := install.Check(ctx, hub.client, o.sources.scope.FluxSources, o.sources.scope.Helm); err != nil {
			return hub, err
		}
	}
	hub.targets, err = target.NewResolver(hub.config, target.Options{DefaultServiceAccount: o.tenancy.defaultServiceAccount, WorkloadIdentity: o.gates.workloadIdentity})
	if err == nil {
		hub.agents = agent.NewHub(runs.Bus, hub.targets.Own().Client)
	}
	return hub, err
}

func (o *serveOptions) workers(runs *engine.Engine, hub hubCluster) ([]engine.Worker, error) {
	plugins, err := o.plugins.workers(runs)
	if err != nil {
		return nil, err
	}
	workers := slices.Concat(renderWorkers(archive.Measuring(newClusterFetcher(hub.client))), []engine.Worker{o.sops.worker(hub.client)}, plugins)
	workers = slices.DeleteFunc(workers, func(worker engine.Worker) bool { return !o.roles.has(worker.Name) })
	// A worker serves HelmReleases with or without --helm, which only says whether their runs are started.
	if o.roles.has(stages.Lookup) {
		workers = append(workers, engine.Worker{
			Name: stages.Lookup, Stage: lookup.Stage{Survey: release.Survey(hub.targets)}, Concurrency: lookupConcurrency,
			Aside: engine.Aside{Kind: helmv2.HelmReleaseKind, After: lookupPatience, Limit: waitingReleases},
		})
	}
	if o.roles.has(stages.Apply) {
		applier := o.apply.stage(hub.targets)
		applier.FluxSources = o.sources.scope.FluxSources
		releaser := &release.Stage{Targets: hub.targets, Namespace: applier.Namespace, FluxSources: applier.FluxSources}
		workers = append(workers,
			engine.Worker{
				Name: stages.Apply, Stage: stages.ByKind{Kustomization: hub.agents.Relay(stages.Apply, applier), HelmRelease: releaser}, Concurrency: applyConcurrency,
				Aside: engine.Aside{Kind: helmv2.HelmReleaseKind, After: releasePatience, Limit: waitingReleases},
			},
			engine.Worker{Name: stages.LivePlan, Stage: live.Plan{Targets: hub.targets}, Concurrency: applyConcurrency},
			engine.Worker{Name: stages.LiveWrite, Stage: live.Write{Targets: hub.targets}, Concurrency: applyConcurrency},
		)
	}
	if o.roles.has(stages.Health) {
		checker := stages.ByKind{Kustomization: hub.agents.Relay(stages.Health, &health.Stage{Targets: hub.targets}), HelmRelease: &health.Release{Targets: hub.targets}}
		workers = append(workers, engine.Worker{Name: stages.Health, Stage: checker, Concurrency: healthConcurrency})
	}
	return workers, nil
}

// newClusterFetcher leaves Folders off: no object in a cluster may read this machine's disk.
func newClusterFetcher(local client.Reader) *fetch.Stage {
	return &fetch.Stage{
		Secrets: func(ctx context.Context, namespace, name string) (map[string][]byte, error) {
			var secret corev1.Secret
			err := local.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &secret)
			return secret.Data, err
		},
		PullSecrets: func(ctx context.Context, namespace, name string) (names []string, err error) {
			var account corev1.ServiceAccount
			err = local.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &account)
			for _, secret := range account.ImagePullSecrets {
				names = append(names, secret.Name)
			}
			return names, err
		},
	}
}
