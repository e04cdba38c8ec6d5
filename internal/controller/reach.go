package controller

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/controller/rollout"
	"github.com/sluice-gitops/sluice/internal/remote/agent"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/target"
	"github.com/sluice-gitops/sluice/store"
)

const (
	probeTimeout = 5 * time.Second
	// probePause is how long an answer counts, and so how soon a cluster's return is seen.
	probePause = 5 * time.Second
)

// prober asks whether members' clusters answer. It does so in the background,
// so that one which never answers holds neither a reconcile nor a worker.
type prober struct {
	ctx  context.Context
	wake func(types.NamespacedName)

	mu      sync.Mutex
	answers map[types.NamespacedName]*answer
}

type answer struct {
	// run is the one that asked. Each asks anew, lest it be admitted to a cluster that has just gone.
	run     string
	at      time.Time
	err     error
	pending bool
}

// ask returns the last answer, and whether it came for run and after since. If not, it asks again.
func (r *prober) ask(name types.NamespacedName, run string, since time.Time, probe func(context.Context) error) (last answer, fresh bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.answers[name] == nil {
		r.answers[name] = &answer{}
	}
	a := r.answers[name]
	if fresh = a.run == run && a.at.After(since); !fresh && !a.pending {
		a.pending = true
		go func() {
			ctx, cancel := context.WithTimeout(r.ctx, probeTimeout)
			defer cancel()
			err := probe(ctx)
			r.mu.Lock()
			*a = answer{run: run, at: time.Now(), err: err}
			r.mu.Unlock()
			r.wake(name)
		}()
	}
	return *a, fresh
}

func (r *prober) forget(name types.NamespacedName) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.answers, name)
}

// probe counts a refusal as an answer, and leaves it and a bad kubeconfig to the run.
func (c *kustomizations) probe(ctx context.Context, k *api.Kustomization) error {
	if k.Spec.HasAgent() {
		if err := c.options.Agents.Ping(ctx, agentOf(k)); !errors.Is(err, agent.ErrNoKey) {
			return err
		}
		return nil
	}
	cluster, err := c.options.Targets.For(ctx, k.Namespace, &k.Spec)
	if _, unusable := errors.AsType[*target.Error](err); unusable {
		return nil
	}
	if err != nil {
		return err
	}
	server, err := discovery.NewDiscoveryClientForConfig(cluster.Config)
	if err == nil {
		err = server.RESTClient().Get().AbsPath("/version").MaxRetries(0).Do(ctx).Error()
	}
	if apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) {
		return nil
	}
	return err
}

// reachable reports whether a member's cluster has answered since then, and shows it if it has not.
func (p *pass) reachable(since time.Time) bool {
	k := p.object.DeepCopy()
	if k.Spec.Member == nil {
		return true
	}
	last, fresh := p.prober.ask(types.NamespacedName{Namespace: k.Namespace, Name: k.Name}, p.run.id(), since, func(ctx context.Context) error { return p.probe(ctx, k) })
	switch ready := readyOf(p.saved.Conditions); {
	case last.err != nil && ready.Reason == rollout.UnreachableReason: // its words may differ each time
		p.conditions().failed(ready.Reason, ready.Message)
	case last.err != nil:
		p.conditions().failed(rollout.UnreachableReason, clip("the cluster does not answer: "+last.err.Error()))
	}
	return fresh && last.err == nil
}

// staysBehind reports, and shows, that a cluster which missed its turn must not catch up on a rollout that has since stopped.
func (p *pass) staysBehind(ctx context.Context) (bool, error) {
	k := p.object
	if k.Spec.Member == nil || !p.wasUnreachable() || k.Status.ObservedGeneration == k.Generation || p.rollback != nil || p.deleting() {
		return false, nil
	}
	f := &fleet.Fleet{}
	if err := p.client.Get(ctx, fleetOf(k)[0], f, client.UnsafeDisableDeepCopy); err != nil || rollout.MayCatchUp(f, k.Spec.Member) {
		return false, client.IgnoreNotFound(err)
	}
	p.conditions().failed(rollout.UnreachableReason, "the cluster did not answer at its turn, and is asked again when the rollout goes on")
	return true, nil
}

func recently() time.Time { return time.Now().Add(-probePause) }

// watchCluster tells a cluster that has gone away from one that is slow or
// failing, which would hold up or halt its Fleet. It returns when to look again.
func (p *pass) watchCluster() time.Duration {
	if p.object.Spec.Member == nil || p.object.Spec.Suspend || p.starting || !p.run.passed(stages.Gate) || p.run.owner.Generation != p.object.Generation {
		return 0
	}
	switch last := p.run.Last(); {
	case !last.Ended():
		if time.Since(last.Time) >= probePause {
			p.reachable(recently())
		}
		return probePause
	case last.Outcome != store.Failed:
		return 0
	case p.wasUnreachable():
		p.reachable(recently())
		return probePause
	default:
		shown := slices.Clone(p.object.Status.Conditions)
		if p.conditions().progressing(inProgress, "Checking that the cluster answers"); p.reachable(last.Time) {
			p.object.Status.Conditions = shown
			return 0
		}
		return probePause
	}
}

func (p *pass) wasUnreachable() bool {
	return readyOf(p.saved.Conditions).Reason == rollout.UnreachableReason
}
