// Package workers binds the name of each built-in stage to its implementation.
//
// Start at [constructors], which has one entry for each stage in [stages.Builtins] except the gate.
// [ForCluster], [ForCheckout] and [ForReplay] choose from it by what that table says of each stage.
package workers

import (
	"runtime"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/controller/archive"
	"github.com/sluice-gitops/sluice/internal/remote/child"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/build"
	"github.com/sluice-gitops/sluice/stages/fetch"
	"github.com/sluice-gitops/sluice/stages/health"
	"github.com/sluice-gitops/sluice/stages/keys"
	"github.com/sluice-gitops/sluice/stages/live"
	"github.com/sluice-gitops/sluice/stages/lookup"
	"github.com/sluice-gitops/sluice/stages/namespace"
	"github.com/sluice-gitops/sluice/stages/patch"
	"github.com/sluice-gitops/sluice/stages/postbuild"
	"github.com/sluice-gitops/sluice/stages/release"
)

const (
	// ioConcurrency is above the core count, for the stages that mostly wait for the network.
	ioConcurrency    = 8
	applyConcurrency = 16
	// healthConcurrency is high because a health check only waits, often for other runs.
	healthConcurrency = 1024

	// A job stops counting towards its worker's concurrency after these times, so that Helm's wait
	// for hooks, or a server that does not answer, does not block the queue.
	applyAsideAfter = time.Second
	fetchAsideAfter = 500 * time.Millisecond
	// maxAside is how many such jobs a worker runs.
	maxAside = 256
	// maxWaitingFetches is higher, since most of those only wait for [limitDownloads].
	maxWaitingFetches = 1024
	// spareSlots is for how many tenants a worker makes room while the jobs of others hang.
	spareSlots = 64
)

// env is what a stage can depend on.
type env struct {
	// cluster is nil for a checkout, for a replay and in a child.
	cluster *Cluster
	// keys is nil for a replay and in a child.
	keys *keys.Stage
	// survey and markSecrets are for the lookup stage. They are nil where there is no cluster.
	survey      lookup.Survey
	markSecrets lookup.Marker
	// cacheDir keeps the fetches of a checkout between calls.
	cacheDir string
	// children is nil in a child.
	children *child.Pool
	// replay says that the workers serve a replay, which takes no shortcut.
	replay bool
	// bases caches kustomize bases between builds. Only a child has it.
	bases *build.Bases
	// charts caches loaded charts. It is nil for a replay.
	charts *build.Charts
}

// constructors returns the table of workers. A constructor leaves the worker's name empty.
func constructors() map[stages.Name]func(env) engine.Worker {
	return map[stages.Name]func(env) engine.Worker{
		stages.Fetch:  fetchWorker,
		stages.Keys:   keysWorker,
		stages.Lookup: lookupWorker,
		stages.Build: func(e env) engine.Worker {
			return cpuBound(stages.ByKind{Kustomization: build.Stage{Decrypt: keys.Decrypt, Bases: e.bases}, HelmRelease: build.Chart{Charts: e.charts}, ResourceSet: build.ResourceSet{}})
		},
		stages.Patch: func(env) engine.Worker {
			return cpuBound(stages.ByKind{Kustomization: patch.Stage{Decrypt: keys.Decrypt}, HelmRelease: patch.PostRenderers{}})
		},
		stages.Namespace: func(env) engine.Worker {
			return cpuBound(namespace.Stage{})
		},
		stages.PostBuild: func(env) engine.Worker {
			return cpuBound(stages.ByKind{Kustomization: postbuild.Stage{Decrypt: keys.Decrypt}, HelmRelease: postbuild.Release{}})
		},
		stages.Apply: applyWorker,
		stages.LivePlan: func(e env) engine.Worker {
			return engine.Worker{Stage: live.Plan{Targets: e.cluster.Targets}, Concurrency: applyConcurrency}
		},
		stages.LiveWrite: func(e env) engine.Worker {
			return engine.Worker{Stage: live.Write{Targets: e.cluster.Targets}, Concurrency: applyConcurrency}
		},
		stages.Health: healthWorker,
	}
}

func cpuBound(stage stages.Stage) engine.Worker {
	return engine.Worker{Stage: stage, Concurrency: runtime.GOMAXPROCS(0)}
}

func fetchWorker(e env) engine.Worker {
	if e.cluster == nil {
		return engine.Worker{Stage: &fetch.Stage{Folders: true, UserCredentials: true, KeepIndexes: true, CacheDir: e.cacheDir}, Concurrency: ioConcurrency}
	}
	// Folders stays off: no object in a cluster may read this machine's disk.
	fetcher := &fetch.Stage{Secrets: e.cluster.secretData, PullSecrets: e.cluster.pullSecrets, SSH: e.cluster.SSH, Cloud: e.cluster.Cloud, Identities: e.cluster.Identities.Sources}
	return engine.Worker{
		Stage:       limitDownloads(archive.Measuring(fetcher)),
		Concurrency: ioConcurrency,
		Aside:       engine.Aside{After: fetchAsideAfter, Limit: maxWaitingFetches},
	}
}

func keysWorker(e env) engine.Worker {
	return engine.Worker{Stage: e.keys, Concurrency: ioConcurrency}
}

func lookupWorker(e env) engine.Worker {
	return engine.Worker{Stage: lookup.Stage{Survey: e.survey, MarkSecrets: e.markSecrets, Charts: e.charts}, Concurrency: ioConcurrency}
}

func applyWorker(e env) engine.Worker {
	cluster := e.cluster
	memoryLimit, _ := memlimit.FromCgroup() // 0 if there is none
	queue := newApplyQueue(int64(memoryLimit), e.children)
	return engine.Worker{
		Stage: stages.ByKind{
			Kustomization: cluster.Agents.Relay(stages.Apply, queue.limit(cluster.applyStage())),
			HelmRelease:   queue.limit(&release.Stage{Targets: cluster.Targets, Namespace: cluster.Namespace, FluxSources: cluster.FluxSources, Charts: e.charts}),
		},
		Concurrency: applyConcurrency,
		Aside:       engine.Aside{Kind: helmv2.HelmReleaseKind, After: applyAsideAfter, Limit: maxAside},
	}
}

func healthWorker(e env) engine.Worker {
	cluster := e.cluster
	return engine.Worker{
		Stage: stages.ByKind{
			Kustomization: cluster.Agents.Relay(stages.Health, &health.Stage{Targets: cluster.Targets}),
			HelmRelease:   &health.Release{Targets: cluster.Targets},
		},
		Concurrency: healthConcurrency,
	}
}
