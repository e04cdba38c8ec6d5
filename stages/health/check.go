package health

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"github.com/fluxcd/cli-utils/pkg/object"
	ssautil "github.com/fluxcd/pkg/ssa/utils"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/readiness"
)

// rewatchDelay is the pause after a watch that broke or could not start, as when
// an operator has yet to install the object's CRD.
const rewatchDelay = time.Second

// check is the wait for one object. Its status starts as Unknown, moves among Unknown, NotFound, InProgress and
// Terminating as the object changes, and ends as Current or Failed.
type check struct {
	id      object.ObjMetadata
	version string
	// expires marks a Job that the cluster deletes once it has finished.
	expires bool
	// rule, if set, takes the place of kstatus.
	rule *readiness.Rule

	status status.Status
	detail string
	// waited says that the object was not ready at the first look.
	waited bool
}

func newCheck(id object.ObjMetadata, version string) *check {
	return &check{id: id, version: version, status: status.UnknownStatus}
}

func (c *check) name() string {
	return kubeobj.ObjectName(c.id.GroupKind.Kind, c.id.Namespace, c.id.Name)
}

func (c *check) key() client.ObjectKey {
	return client.ObjectKey{Namespace: c.id.Namespace, Name: c.id.Name}
}

func (c *check) String() string {
	text := fmt.Sprintf("%s status: '%s'", c.name(), c.status)
	if c.detail != "" {
		text += ": " + c.detail
	}
	return text
}

func (c *check) isFinal() bool {
	return c.status == status.CurrentStatus || c.status == status.FailedStatus
}

// await returns nil once the object is ready. reads is a semaphore, which it holds while it lists.
func (c *check) await(ctx context.Context, cluster client.WithWatch, reads chan struct{}) error {
	for {
		reads <- struct{}{}
		list, err := c.read(ctx, cluster)
		<-reads
		c.waited = c.waited || c.status != status.CurrentStatus
		if list != nil && !c.isFinal() {
			err = c.watch(ctx, cluster, list)
		}
		switch {
		case c.status == status.CurrentStatus:
			return nil
		case c.status == status.FailedStatus:
			return errStalled
		case err != nil && ctx.Err() == nil:
			c.status = status.UnknownStatus
			c.detail = err.Error()
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(rewatchDelay):
		}
	}
}

// read evaluates the object's current state. It uses a list, since a watch can start from a list's version even if
// the object is missing or old. For a user who may only get the object, which is all that Flux needs, it returns
// no list.
func (c *check) read(ctx context.Context, cluster client.Client) (*unstructured.UnstructuredList, error) {
	mapping, err := cluster.RESTMapper().RESTMapping(c.id.GroupKind, c.version)
	if apimeta.IsNoMatchError(err) {
		mapping, err = cluster.RESTMapper().RESTMapping(c.id.GroupKind)
	}
	if err != nil {
		return nil, err
	}
	if mapping.Scope.Name() == apimeta.RESTScopeNameNamespace && c.id.Namespace == "" {
		return nil, errors.New("the health check names no namespace")
	}
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(mapping.GroupVersionKind.GroupVersion().WithKind(c.id.GroupKind.Kind + "List"))
	if err := cluster.List(ctx, list, c.listOptions("")); apierrors.IsForbidden(err) {
		return nil, c.get(ctx, cluster, mapping.GroupVersionKind)
	} else if err != nil {
		return nil, err
	}
	if len(list.Items) == 0 {
		c.markMissing()
	} else {
		c.evaluate(ctx, &list.Items[0])
	}
	return list, nil
}

func (c *check) get(ctx context.Context, cluster client.Client, kind schema.GroupVersionKind) error {
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(kind)
	err := cluster.Get(ctx, c.key(), live)
	if err == nil {
		c.evaluate(ctx, live)
	} else if apierrors.IsNotFound(err) {
		c.markMissing()
	}
	return client.IgnoreNotFound(err)
}

// watch evaluates each change after list, until the status is final or the watch ends.
func (c *check) watch(ctx context.Context, cluster client.WithWatch, list *unstructured.UnstructuredList) error {
	watcher, err := cluster.Watch(ctx, list, c.listOptions(list.GetResourceVersion()))
	if apierrors.IsForbidden(err) {
		return nil // fall back to polling
	}
	if err != nil {
		return err
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		live, ok := event.Object.(*unstructured.Unstructured)
		switch {
		case !ok || event.Type == watch.Error:
			return nil
		case event.Type == watch.Deleted:
			c.markMissing()
		default:
			c.evaluate(ctx, live)
		}
		if c.isFinal() {
			break
		}
	}
	return nil
}

func (c *check) listOptions(after string) *client.ListOptions {
	return &client.ListOptions{
		Namespace:     c.id.Namespace,
		FieldSelector: fields.OneTermEqualSelector("metadata.name", c.id.Name),
		Raw:           &metav1.ListOptions{ResourceVersion: after},
	}
}

func (c *check) markMissing() {
	c.status = status.NotFoundStatus
	c.detail = ""
	if c.expires {
		c.status = status.CurrentStatus
	}
}

func (c *check) evaluate(ctx context.Context, live *unstructured.Unstructured) {
	result, err := c.compute(ctx, live)
	if err != nil {
		c.status = status.UnknownStatus
		c.detail = err.Error()
		return
	}
	c.status = result.Status
	c.detail = result.Message
}

func (c *check) compute(ctx context.Context, live *unstructured.Unstructured) (*status.Result, error) {
	if c.rule != nil {
		return c.rule.Judge(ctx, live)
	}
	result, err := readiness.Compute(live)
	// kstatus treats a Job that has started as ready. Flux waits until the Job completes.
	if err == nil && result.Status == status.CurrentStatus && ssautil.IsJob(live) && !isComplete(live) {
		result.Status = status.InProgressStatus
	}
	return result, err
}

func isComplete(job *unstructured.Unstructured) bool {
	parsed, err := status.GetObjectWithConditions(job.Object)
	if err != nil {
		return false
	}
	for _, condition := range parsed.Status.Conditions {
		if condition.Type == "Complete" {
			return condition.Status == "True"
		}
	}
	return false
}
