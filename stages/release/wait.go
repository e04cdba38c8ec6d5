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

	"github.com/sluice-gitops/sluice/stages/internal/unready"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/readiness"
)

// The interval between two polls doubles from the minimum to the maximum.
const (
	minPollInterval = 50 * time.Millisecond
	maxPollInterval = 2 * time.Second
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
		inner = legacyWaiter{inner, c}
	}
	return waiter{inner, c}, err
}

// waiter wraps either wait strategy. It names a failed hook, and does not wait for the deletion of protected objects.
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

// legacyWaiter adds to the errors of Helm's legacy strategy which objects are not ready, and why.
type legacyWaiter struct {
	kube.Waiter
	client *helmClient
}

func (w legacyWaiter) Wait(resources kube.ResourceList, timeout time.Duration) error {
	return w.explain(resources, w.Waiter.Wait(resources, timeout))
}

func (w legacyWaiter) WaitWithJobs(resources kube.ResourceList, timeout time.Duration) error {
	return w.explain(resources, w.Waiter.WaitWithJobs(resources, timeout))
}

func (w legacyWaiter) explain(resources kube.ResourceList, err error) error {
	if err == nil {
		return nil
	}
	return errors.Join(err, poller{helmClient: w.client}.WaitWithJobs(resources, 0))
}

// poller is Flux's default wait strategy. Unlike Helm's watcher, it needs only the right to get the objects, and
// it stops as soon as an object has failed.
type poller struct {
	*helmClient
	hooksOnly bool
}

func (p poller) Wait(resources kube.ResourceList, timeout time.Duration) error {
	return p.await(resources, timeout, p.hooksOnly, p.run.withRules(readiness.Compute)) // a running Job counts as ready
}

func (p poller) WaitWithJobs(resources kube.ResourceList, timeout time.Duration) error {
	return p.await(resources, timeout, p.hooksOnly, p.run.withRules(finishedStatus))
}

func (p poller) WatchUntilReady(resources kube.ResourceList, timeout time.Duration) error {
	return p.await(resources, timeout, false, p.run.withRules(hookStatus))
}

// WaitForDelete always waits for a hook, since its successor cannot be created before it is gone.
func (p poller) WaitForDelete(resources kube.ResourceList, timeout time.Duration) error {
	return p.await(resources, timeout, p.hooksOnly && slices.ContainsFunc(resources, isNotHook), deletionStatus)
}

func (p poller) await(resources kube.ResourceList, timeout time.Duration, skip bool, compute statusFunc) error {
	if skip {
		return nil
	}
	objects := make(kubeobj.Objects, len(resources))
	for i, info := range resources {
		objects[i] = objectOf(info)
	}
	return p.run.cluster.await(p.ctx, objects, timeout, compute)
}

// objectStatus is the last status seen for an object.
type objectStatus struct {
	object *unstructured.Unstructured
	status.Result
}

func (v objectStatus) hasFailed() bool { return v.Status == status.FailedStatus }

// await returns once each object has been current, an object has failed, or the timeout has passed. Its errors
// have Flux's wording.
func (c *connection) await(ctx context.Context, objects kubeobj.Objects, timeout time.Duration, compute statusFunc) error {
	deadline := time.Now().Add(timeout)
	for pause := minPollInterval; ; pause = min(2*pause, maxPollInterval) {
		pending := c.unready(ctx, objects, compute)
		switch {
		case ctx.Err() != nil || len(pending) == 0:
			return ctx.Err()
		case slices.ContainsFunc(pending, objectStatus.hasFailed):
			return c.waitError(ctx, "failed early due to stalled resources", slices.DeleteFunc(pending, func(v objectStatus) bool { return !v.hasFailed() }))
		case !time.Now().Before(deadline):
			return c.waitError(ctx, "timeout waiting for", pending)
		}
		objects = nil
		for _, seen := range pending {
			objects = append(objects, seen.object)
		}
		select {
		case <-ctx.Done():
		case <-time.After(min(pause, time.Until(deadline))):
		}
	}
}

// unready reads each object once, and returns those that are not current.
func (c *connection) unready(ctx context.Context, objects kubeobj.Objects, compute statusFunc) []objectStatus {
	statuses := make([]objectStatus, len(objects))
	var reads errgroup.Group
	reads.SetLimit(readConcurrency)
	for i, object := range objects {
		reads.Go(func() error {
			result, err := c.statusOf(ctx, object, compute)
			if err != nil {
				result = &status.Result{Status: status.UnknownStatus, Message: err.Error()}
			}
			statuses[i] = objectStatus{object, *result}
			return nil
		})
	}
	_ = reads.Wait() // errors became the status Unknown, and the next poll tries again
	return slices.DeleteFunc(statuses, func(v objectStatus) bool { return v.Status == status.CurrentStatus })
}

func (c *connection) statusOf(ctx context.Context, object *unstructured.Unstructured, compute statusFunc) (*status.Result, error) {
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(object.GroupVersionKind())
	if err := c.client.Get(ctx, client.ObjectKeyFromObject(object), live); apierrors.IsNotFound(err) || apimeta.IsNoMatchError(err) {
		live = nil
	} else if err != nil {
		return nil, err
	}
	return compute(ctx, object, live)
}

func (c *connection) waitError(ctx context.Context, headline string, statuses []objectStatus) error {
	objects := make([]unready.Object, len(statuses))
	for i, v := range statuses {
		described := strings.TrimSuffix(fmt.Sprintf("%s status: '%s': %s", kubeobj.NameOf(v.object), v.Status, v.Message), ": ")
		objects[i] = unready.Object{Kind: v.object.GroupVersionKind(), Key: client.ObjectKeyFromObject(v.object), Status: described}
	}
	return errors.New(headline + ": " + unready.Describe(ctx, c.client, objects))
}
