// Package preview renders a checkout with no cluster: a folder, then every Flux
// Kustomization in its output, at any depth, and if asked the HelmReleases. It uses the
// same stages as serve, over a log in memory, and stops before apply. Start at [Previewer.Render].
package preview

import (
	"context"
	"fmt"
	"sync"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/store"
)

// Checkout is the name of the source that Options.Root stands for, and of the run of Options.Path.
const Checkout = "."

// inFlight bounds the runs that are under way at once.
const inFlight = 32

// Options say what to render.
type Options struct {
	// Name tells the renders of a [Batch] apart. Those that overlap need different names.
	Name string
	// Root is the checkout's folder, and Path the slash-separated folder in it to start from.
	Root, Path string
	// Remotes are the URLs that the checkout is known by, such as those of its Git remotes.
	Remotes []string
	// Folders stand in for sources, by Kind/namespace/name.
	Folders map[string]string
	// Bases has the files and folders that stand in for remote ones, by URL.
	Bases map[string]string
	// NoMoreKeys names the ConfigMaps and Secrets, as Kind/namespace/name, that have no variable beyond those of the tree and of Variables.
	NoMoreKeys []string
	// Offline skips the runs whose source or remote bases would have to be fetched.
	Offline bool
	// Variables stand in for what the cluster's ConfigMaps and Secrets hold.
	Variables map[string]string
	// Cluster, if set, returns a ConfigMap or Secret that the tree lacks or has encrypted, or nil.
	Cluster func(kind, namespace, name string) *unstructured.Unstructured
	// LenientVariables turns an undefined variable into an empty string.
	LenientVariables bool
	// HelmGates give HelmReleases other defaults.
	HelmGates helmspec.Gates
	// Decrypt sends the runs that have spec.decryption through a worker for [stages.Keys].
	Decrypt bool
	// Strict sets strictPatches on every run.
	Strict bool
	// Charts also renders the charts of HelmReleases, for a cluster of KubeVersion that
	// has APIVersions beside the built-in ones. It needs a worker for [stages.Lookup].
	Charts      bool
	KubeVersion string
	APIVersions []string
	// FleetClusters are those that the Fleets in the tree are rendered for.
	FleetClusters []FleetCluster
	// Plugins follow postbuild. Each needs a worker.
	Plugins stages.Plugins
	// Progress, if set, is told after each run how many are done and how many are known.
	Progress func(done, known int)
}

// Previewer renders checkouts. The runs that it returns are usable until Close.
type Previewer struct {
	engine *engine.Engine
	// log and payloads are the engine's, unless it was given to StartOn.
	log      *bus.Local
	payloads *store.LocalPayloads

	close func()
	// broken is cancelled if the workers or the log fail.
	broken context.Context
	abort  context.CancelCauseFunc

	mu      sync.Mutex
	waiting map[bus.Key]chan store.Entry
	// answers has the digest of the answers that each chart's last render recorded. The next
	// render reuses them, so that a chart's random values do not show as differences.
	answers map[bus.Key]string
}

// Start runs workers, which serve the rendering stages, on a log in memory.
func Start(ctx context.Context, workers []engine.Worker) (*Previewer, error) {
	log := bus.NewLocal()
	payloads := store.NewLocalPayloads()
	p, err := StartOn(ctx, engine.NewLocal(log, payloads, zap.NewNop()), workers)
	if err != nil {
		return nil, err
	}
	p.log = log
	p.payloads = payloads
	return p, nil
}

// StartOn is [Start] with the given engine, so that the runs can be kept. Its events and payloads cannot be freed.
func StartOn(ctx context.Context, runs *engine.Engine, workers []engine.Worker) (*Previewer, error) {
	p := &Previewer{engine: runs, waiting: map[bus.Key]chan store.Entry{}, answers: map[bus.Key]string{}}
	p.broken, p.abort = context.WithCancelCause(context.Background())
	stopFollowing, err := runs.Log.FollowCallsFor(ctx, bus.Key{}, store.End, func(entry store.Entry, err error) {
		if err != nil {
			p.abort(err)
		} else {
			p.ended(entry.Object) <- entry
		}
	})
	if err != nil {
		return nil, err
	}
	working, stopWorking := context.WithCancel(ctx)
	var stopped sync.WaitGroup
	stopped.Go(func() {
		if err := runs.Work(working, workers...); err != nil {
			p.abort(err)
		}
	})
	p.close = func() {
		stopWorking()
		stopped.Wait()
		stopFollowing()
	}
	return p, nil
}

// Close stops the workers.
func (p *Previewer) Close() { p.close() }

// ended returns the channel that receives the last event of each of the object's runs.
func (p *Previewer) ended(object bus.Key) chan store.Entry {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.waiting[object] == nil {
		p.waiting[object] = make(chan store.Entry, 1)
	}
	return p.waiting[object]
}

func (p *Previewer) swapAnswers(object bus.Key, digest string) (earlier string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	earlier = p.answers[object]
	p.answers[object] = digest
	return earlier
}

// NewInputs returns empty inputs for [Previewer.Run].
func (p *Previewer) NewInputs() *stages.Payloads { return p.engine.NewPayloads() }

// Run takes a plan through its route, and returns its last event and payloads. Calls for one object must not overlap.
func (p *Previewer) Run(ctx context.Context, plan engine.Plan) (store.Entry, *stages.Payloads, error) {
	last, err := p.run(ctx, plan)
	return last, p.engine.Payloads(last), err
}

// run takes a plan through its route, and returns its last event.
func (p *Previewer) run(ctx context.Context, plan engine.Plan) (store.Entry, error) {
	plan.Reason = "Preview"
	first, err := p.engine.Start(ctx, plan)
	for err == nil {
		select {
		case last := <-p.ended(plan.Object):
			if last.Run == first.Run {
				return last, nil
			}
		case <-ctx.Done():
			err = ctx.Err()
		case <-p.broken.Done():
			err = context.Cause(p.broken)
		}
	}
	return store.Entry{}, fmt.Errorf("rendering %s: %w", plan.Object, err)
}

// Render returns the runs of a checkout, each parent before its children. A failed
// run is returned too, with its Error set. Calls must not overlap.
func (p *Previewer) Render(ctx context.Context, options Options) ([]*provenance.Run, error) {
	return p.NewBatch().Render(ctx, options)
}
