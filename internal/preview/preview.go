// Package preview renders a checkout with no cluster: a folder, then every Flux
// Kustomization in its output, at any depth, and if asked the HelmReleases. It runs the stages that serve
// runs, over a bus in memory, and stops before apply.
package preview

import (
	"context"
	"fmt"
	"sync"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// Checkout is the name of the source that Options.Root stands for, and of the run of Options.Path.
const Checkout = "."

// inFlight bounds the runs that are under way at once.
const inFlight = 32

// Options say what to render.
type Options struct {
	// Root is the checkout's folder, and Path the slash-separated folder in it to start from.
	Root, Path string
	// Remotes are the URLs of the checkout's Git remotes.
	Remotes []string
	// Folders stand in for sources, by Kind/namespace/name.
	Folders map[string]string
	// Offline skips the runs whose source or remote bases would have to be fetched.
	Offline bool
	// Variables stand in for what the cluster's ConfigMaps and Secrets hold.
	Variables map[string]string
	// Cluster, if set, returns a ConfigMap or Secret that the tree lacks or has encrypted, or nil.
	Cluster func(kind, namespace, name string) *unstructured.Unstructured
	// LenientVariables turns an undefined variable into an empty string.
	LenientVariables bool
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
	close  func()
	// broken ends if the workers or the log fail.
	broken context.Context
	abort  context.CancelCauseFunc

	mu      sync.Mutex
	waiting map[bus.Key]chan store.Entry
	// answers has the digest of what each chart was last told, so that its random values are no difference between two renders.
	answers map[bus.Key]string
}

// Start runs workers, which serve the rendering stages, on a bus of their own.
func Start(ctx context.Context, workers []engine.Worker) (*Previewer, error) {
	b, err := bus.InMemory(ctx)
	if err != nil {
		return nil, err
	}
	key, err := store.RandomKey()
	if err != nil {
		b.Close()
		return nil, err
	}
	return StartOn(ctx, b, key, workers)
}

// StartOn is [Start] on a bus that it takes over, so that the runs can be kept.
func StartOn(ctx context.Context, b *bus.Bus, key store.Key, workers []engine.Worker) (*Previewer, error) {
	p := &Previewer{waiting: map[bus.Key]chan store.Entry{}, answers: map[bus.Key]string{}}
	stopFollowing, err := p.open(ctx, b, key)
	if err != nil {
		b.Close()
		return nil, err
	}
	working, stopWorking := context.WithCancel(ctx)
	var stopped sync.WaitGroup
	stopped.Go(func() {
		if err := p.engine.Work(working, workers...); err != nil {
			p.abort(err)
		}
	})
	p.close = func() {
		stopWorking()
		stopped.Wait()
		stopFollowing()
		b.Close()
	}
	return p, nil
}

func (p *Previewer) open(ctx context.Context, b *bus.Bus, key store.Key) (stopFollowing func(), err error) {
	p.broken, p.abort = context.WithCancelCause(context.Background())
	if p.engine, err = engine.New(ctx, b, key, zap.NewNop()); err != nil {
		return nil, err
	}
	return p.engine.Log.Follow(ctx, bus.Key{}, func(entry store.Entry, err error) {
		if err != nil {
			p.abort(err)
		} else if entry.Ended() {
			p.ended(entry.Object) <- entry
		}
	})
}

// Close stops the workers and closes the bus.
func (p *Previewer) Close() { p.close() }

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
	earlier, p.answers[object] = p.answers[object], digest
	return earlier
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

// Render returns the runs of a checkout, each parent before its children. A run
// that fails is no error of Render's. Calls must not overlap.
func (p *Previewer) Render(ctx context.Context, options Options) ([]*provenance.Run, error) {
	w := &walk{Options: options, previewer: p, results: map[bus.Key]*result{}, fetches: map[string]fetch{}}
	// A run can render the source or the variables of another, or of itself.
	// So render what is due, look again, and go on until nothing is.
	for {
		nodes := w.survey()
		due := w.due(nodes)
		if len(due) == 0 {
			return w.runs(nodes), nil
		}
		if err := w.renderAll(ctx, due, len(nodes)); err != nil {
			return nil, err
		}
	}
}

func (w *walk) renderAll(ctx context.Context, due []*node, known int) error {
	var group errgroup.Group
	group.SetLimit(inFlight)
	rendered := make([]*result, len(due))
	var progress sync.Mutex
	done := known - len(due)
	for i, n := range due {
		group.Go(func() (err error) {
			rendered[i], err = w.render(ctx, n)
			progress.Lock()
			defer progress.Unlock()
			if done++; w.Progress != nil {
				w.Progress(done, known)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i, n := range due {
		if earlier := w.results[n.key]; earlier != nil {
			rendered[i].renders += earlier.renders
		}
		w.results[n.key] = rendered[i]
	}
	return nil
}
