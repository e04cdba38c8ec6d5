package kustomization

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/remote/agent"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

const (
	probeTimeout = 5 * time.Second
	// probePause is how long an answer counts, and so how soon a cluster's return is seen.
	probePause = 5 * time.Second
)

// prober asks whether members' clusters answer. It does so in the background,
// so that a cluster which never answers holds neither a reconcile nor a worker.
type prober struct {
	ctx     context.Context
	enqueue func(client.ObjectKey)

	mutex   sync.Mutex
	results map[client.ObjectKey]*probeResult
}

type probeResult struct {
	// run is the run that asked. Each asks anew, so that none is admitted to a cluster that has just gone.
	run     string
	at      time.Time
	err     error
	pending bool
}

func (r probeResult) isFresh(run string, since time.Time) bool {
	return r.run == run && r.at.After(since)
}

func (r probeResult) answered(run string, since time.Time) bool {
	return r.isFresh(run, since) && r.err == nil
}

func newProber(ctx context.Context, enqueue func(client.ObjectKey)) *prober {
	return &prober{ctx: ctx, enqueue: enqueue, results: map[client.ObjectKey]*probeResult{}}
}

// last returns the newest result, or the zero value.
func (p *prober) last(name client.ObjectKey) probeResult {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if result := p.results[name]; result != nil {
		return *result
	}
	return probeResult{}
}

// refresh starts a probe, unless one is under way or the last result is fresh. The new result leads to a reconcile.
func (p *prober) refresh(name client.ObjectKey, run string, since time.Time, probe func(context.Context) error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.results[name] == nil {
		p.results[name] = &probeResult{}
	}
	result := p.results[name]
	if result.pending || result.isFresh(run, since) {
		return
	}
	result.pending = true
	go func() {
		ctx, cancel := context.WithTimeout(p.ctx, probeTimeout)
		defer cancel()
		err := probe(ctx)
		p.mutex.Lock()
		*result = probeResult{run: run, at: time.Now(), err: err}
		p.mutex.Unlock()
		p.enqueue(name)
	}()
}

func (p *prober) forget(name client.ObjectKey) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	delete(p.results, name)
}

// probeCluster counts bad credentials as no answer, since they say nothing of a rollout.
// A deletion goes on to its run, which reports them or gives the objects up.
func probeCluster(ctx context.Context, env *controller.Env, k *api.Kustomization) error {
	err := ping(ctx, env, k)
	_, unusable := errors.AsType[*target.Error](err)
	badCredentials := unusable || errors.Is(err, agent.ErrNoKey) || apierrors.IsUnauthorized(err)
	if badCredentials && controller.IsDeleted(k) {
		return nil
	}
	return err
}

func ping(ctx context.Context, env *controller.Env, k *api.Kustomization) error {
	if k.Spec.HasAgent() {
		return env.Options.Agents.Ping(ctx, agentOf(k))
	}
	cluster, err := env.TargetOf(ctx, k.Namespace, &k.Spec)
	if err != nil {
		return err
	}
	server, err := discovery.NewDiscoveryClientForConfig(cluster.Config)
	if err == nil {
		err = server.RESTClient().Get().AbsPath("/version").MaxRetries(0).Do(ctx).Error()
	}
	if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}
