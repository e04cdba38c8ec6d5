package workers

import (
	"context"
	"slices"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/remote/child"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/build"
	"github.com/sluice-gitops/sluice/stages/health"
	"github.com/sluice-gitops/sluice/stages/keys"
	"github.com/sluice-gitops/sluice/stages/lookup"
	"github.com/sluice-gitops/sluice/stages/release"
)

// ForCluster returns the workers of serve for the given roles. They serve HelmReleases with or
// without --helm, which only says whether the controller starts their runs.
func ForCluster(cluster Cluster, roles Roles, children *child.Pool) []engine.Worker {
	return cluster.env(children).workers(func(stage stages.Builtin) bool { return roles.Has(stage.Role) })
}

// ForPreflight returns the workers of serve that write nothing to a cluster.
func ForPreflight(cluster Cluster, children *child.Pool) []engine.Worker {
	return cluster.env(children).workers(renders)
}

func (c *Cluster) env(children *child.Pool) env {
	e := env{cluster: c, keys: c.keysStage(), children: children, charts: &build.Charts{}}
	if c.Targets != nil {
		e.survey = release.Survey(c.Targets, e.charts)
		e.markSecrets = lookup.NewMarker(c.Targets.Own().Client)
	}
	return e
}

// ForCheckout returns the workers that render a checkout with no cluster.
// They decrypt with ageKeys, the contents of age identity files by name, and ask no key service.
func ForCheckout(ageKeys map[string][]byte, cacheDir string, children *child.Pool) []engine.Worker {
	entries := map[string][]byte{}
	for name, content := range ageKeys {
		entries[name+keys.AgeSuffix] = content
	}
	keyring := func(context.Context, string, *kustomizev1.Decryption) (map[string][]byte, error) { return entries, nil }
	e := env{keys: &keys.Stage{Keyring: keyring}, cacheDir: cacheDir, children: children}
	return e.workers(renders)
}

// ForReplay returns the workers of the render stages that read only their run's payloads, in order.
func ForReplay(children *child.Pool) []engine.Worker {
	return env{children: children, replay: true}.workers(func(stage stages.Builtin) bool { return renders(stage) && stage.Access == stages.NoAccess })
}

// ForAgent returns the value of [agent.Agent.Stage]: the stages that a hub relays to an agent.
func ForAgent(cluster Cluster) func(stages.Name, client.Reader) stages.Stage {
	return func(name stages.Name, hub client.Reader) stages.Stage {
		switch name {
		case stages.Apply:
			stage := cluster.applyStage()
			stage.Hub = hub
			return stage
		case stages.Health:
			return &health.Stage{Targets: cluster.Targets}
		default:
			return nil
		}
	}
}

func renders(stage stages.Builtin) bool { return slices.Contains(stages.Rendering(nil), stage.Name) }

// workers constructs the workers of the wanted stages, in the order of the table of stages.
func (e env) workers(wanted func(stages.Builtin) bool) []engine.Worker {
	table := constructors()
	var workers []engine.Worker
	for _, stage := range stages.Builtins() {
		if !wanted(stage) {
			continue
		}
		worker := table[stage.Name](e)
		worker.Name = stage.Name
		worker.Pure = stage.Access == stages.NoAccess
		if e.cluster != nil {
			worker.Spare = spareSlots
		}
		if e.children != nil && executesInput(stage) {
			worker.Stage = e.inChild(e.children, stage.Name)
			worker.Aside = engine.Aside{After: child.SlowAfter, Limit: maxAside} // the pool decides whose turn it is
		}
		workers = append(workers, worker)
	}
	return workers
}
