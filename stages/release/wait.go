package release

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"golang.org/x/sync/errgroup"
	"helm.sh/helm/v4/pkg/kube"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// The pause between two looks at what is not ready doubles from the first to the last.
const (
	firstPause = 50 * time.Millisecond
	lastPause  = 2 * time.Second
)

func (r *reconciliation) waitStrategy(disabled bool) kube.WaitStrategy {
	switch {
	case disabled:
		return kube.HookOnlyStrategy
	case r.object.GetWaitStrategy() == helmv2.WaitStrategyLegacy:
		return kube.LegacyStrategy
	}
	return kube.StatusWatcherStrategy
}

func (c *helmClient) GetWaiter(strategy kube.WaitStrategy) (kube.Waiter, error) {
	return c.GetWaiterWithOptions(strategy)
}

func (c *helmClient) GetWaiterWithOptions(strategy kube.WaitStrategy, _ ...kube.WaitOption) (_ kube.Waiter, err error) {
	var inner kube.Waiter = poller{c, strategy == kube.HookOnlyStrategy}
	if strategy == kube.LegacyStrategy {
		inner, err = c.Client.GetWaiterWithOptions(strategy)
	}
	return waiter{inner, c}, err
}

// waiter adds what both strategies lack.
type waiter struct {
	kube.Waiter
	client *helmClient
}

// WatchUntilReady waits for a hook. Helm's own error would not name its template.
func (w waiter) WatchUntilReady(resources kube.ResourceList, timeout time.Duration) error {
	if err := w.Waiter.WatchUntilReady(resources, timeout); err != nil {
		return fmt.Errorf("hook %s: %w", w.client.store.hook.Path, err)
	}
	return nil
}

func (w waiter) WaitForDelete(resources kube.ResourceList, timeout time.Duration) error {
	return w.Waiter.WaitForDelete(resources.Filter(w.client.mayDelete), timeout)
}

// poller is Flux's default strategy. Unlike Helm's watcher, it needs no right but to get
// the objects, and gives up as soon as one has failed.
type poller struct {
	*helmClient
	hooksOnly bool
}

func (p poller) Wait(resources kube.ResourceList, timeout time.Duration) error {
	return p.await(resources, timeout, p.hooksOnly, p.run.withRules(status.Compute)) // content with a Job that runs
}

func (p poller) WaitWithJobs(resources kube.ResourceList, timeout time.Duration) error {
	return p.await(resources, timeout, p.hooksOnly, p.run.withRules(judgeFinished))
}

func (p poller) WatchUntilReady(resources kube.ResourceList, timeout time.Duration) error {
	return p.await(resources, timeout, false, p.run.withRules(judgeHook))
}

// WaitForDelete always waits for a hook, since its successor cannot be created before it is gone.
func (p poller) WaitForDelete(resources kube.ResourceList, timeout time.Duration) error {
	return p.await(resources, timeout, p.hooksOnly && slices.ContainsFunc(resources, isNoHook), judgeGone)
}

func (p poller) await(resources kube.ResourceList, timeout time.Duration, skip bool, by judge) error {
	if skip {
		return nil
	}
	objects := make(kubeobj.Objects, len(resources))
	for i, info := range resources {
		objects[i] = objectOf(info)
	}
	return p.run.cluster.await(p.ctx, objects, timeout, by)
}

// verdict is what was last seen of an object that is waited for.
type verdict struct {
	object *unstructured.Unstructured
	status.Result
}

func (v verdict) hasFailed() bool { return v.Status == status.FailedStatus }

// await returns once each object has been current, one has failed, or the time is up. It words its errors as Flux does.
func (c *connection) await(ctx context.Context, objects kubeobj.Objects, timeout time.Duration, by judge) error {
	deadline := time.Now().Add(timeout)
	for pause := firstPause; ; pause = min(2*pause, lastPause) {
		unready := c.unready(ctx, objects, by)
		switch {
		case ctx.Err() != nil || len(unready) == 0:
			return ctx.Err()
		case slices.ContainsFunc(unready, verdict.hasFailed):
			return listing("failed early due to stalled resources", slices.DeleteFunc(unready, func(v verdict) bool { return !v.hasFailed() }))
		case !time.Now().Before(deadline):
			return listing("timeout waiting for", unready)
		}
		objects = nil
		for _, seen := range unready {
			objects = append(objects, seen.object)
		}
		select {
		case <-ctx.Done():
		case <-time.After(min(pause, time.Until(deadline))):
		}
	}
}

// unready looks at each object once.
func (c *connection) unready(ctx context.Context, objects kubeobj.Objects, by judge) []verdict {
	verdicts := make([]verdict, len(objects))
	var reads errgroup.Group
	reads.SetLimit(readConcurrency)
	for i, object := range objects {
		reads.Go(func() error {
			result, err := c.look(ctx, object, by)
			if err != nil {
				result = &status.Result{Status: status.UnknownStatus, Message: err.Error()}
			}
			verdicts[i] = verdict{object, *result}
			return nil
		})
	}
	_ = reads.Wait() // an error is a verdict: the next look may pass
	return slices.DeleteFunc(verdicts, func(v verdict) bool { return v.Status == status.CurrentStatus })
}

func (c *connection) look(ctx context.Context, object *unstructured.Unstructured, by judge) (*status.Result, error) {
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(object.GroupVersionKind())
	if err := c.client.Get(ctx, client.ObjectKeyFromObject(object), live); apierrors.IsNotFound(err) || apimeta.IsNoMatchError(err) {
		live = nil
	} else if err != nil {
		return nil, err
	}
	return by(ctx, object, live)
}

func listing(headline string, verdicts []verdict) error {
	lines := make([]string, len(verdicts))
	for i, v := range verdicts {
		lines[i] = strings.TrimSuffix(fmt.Sprintf("%s status: '%s': %s", kubeobj.NameOf(v.object), v.Status, v.Message), ": ")
	}
	return errors.New(headline + ": [" + strings.Join(lines, ", ") + "]")
}
