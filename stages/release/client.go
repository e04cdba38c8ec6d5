package release

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"sync"

	"github.com/fluxcd/pkg/ssa"
	"golang.org/x/sync/errgroup"
	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/kube"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/internal/helm"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/protect"
)

// readConcurrency bounds the reads of one run.
const readConcurrency = 8

// nameFieldManager sets Helm's field manager, which is a global variable.
var nameFieldManager = sync.OnceFunc(func() { kube.ManagedFieldsManager = fieldManager })

// helmClient wraps Helm's client. It records changes, skips the objects that Sluice protects or others own, and waits as Flux does.
type helmClient struct {
	*kube.Client
	// ctx is the job's, since Helm's calls carry none.
	ctx     context.Context
	run     *reconciliation
	store   *store
	deleter *deleter
}

// configuration returns the configuration for a Helm action on a release.
func (r *reconciliation) configuration(ctx context.Context, of *store) *action.Configuration {
	nameFieldManager()
	helm.Silence()
	inner := kube.New(r.cluster)
	inner.Factory = cachingFactory{Factory: inner.Factory, cluster: r.cluster, kinds: r.validated}
	inner.SetLogger(slog.DiscardHandler)
	inner.Namespace = r.object.GetReleaseNamespace()
	inner.WaitContext = ctx //nolint:staticcheck // the legacy waiter reads no other
	isDesired := of == r.store && r.desired != nil
	if last := of.last(); last != nil && !isDesired {
		inner.Namespace = last.Namespace // the spec may name another namespace by now
	}
	config := action.NewConfiguration(action.ConfigurationSetLogger(slog.DiscardHandler))
	config.RESTClientGetter = r.cluster
	config.Releases = of.storage()
	own := helmspec.Identity{Name: of.name, Namespace: inner.Namespace, StorageNamespace: of.namespace}
	config.KubeClient = &helmClient{Client: inner, ctx: ctx, run: r, store: of, deleter: &deleter{ctx: ctx, run: r, others: &otherOwners{run: r, own: own}}}
	return config
}

// Build is where Helm gets all that it creates, updates, deletes or waits for.
func (c *helmClient) Build(text io.Reader, validate bool) (kube.ResourceList, error) {
	resources, err := c.Client.Build(text, validate)
	return slices.DeleteFunc(resources, func(info *resource.Info) bool {
		replaced := c.run.installation.Replaces(objectOf(info))
		if replaced {
			c.run.skip(&c.run.applied.Replaced, objectOf(info), protect.StandsIn)
		}
		return replaced
	}), err
}

func (c *helmClient) Create(resources kube.ResourceList, options ...kube.ClientCreateOption) (*kube.Result, error) {
	if len(resources) == 0 {
		return &kube.Result{}, nil
	}
	defer c.trackWrites(resources)()
	return c.Client.Create(resources, options...)
}

func (c *helmClient) Update(before, after kube.ResourceList, options ...kube.ClientUpdateOption) (*kube.Result, error) {
	defer c.trackWrites(after)()
	result, err := c.Client.Update(before.Intersect(after), after, options...)
	if err != nil {
		return result, err
	}
	var failures []error
	for _, info := range before.Difference(after) {
		failures = append(failures, c.deleter.deleteDropped(objectOf(info)))
	}
	return result, errors.Join(failures...)
}

// OutputContainerLogsForPodList does nothing, since a hook's log may hold a secret.
func (c *helmClient) OutputContainerLogsForPodList(*corev1.PodList, string, func(_, _, _ string) io.Writer) error {
	return nil
}

func (c *helmClient) GetPodList(string, metav1.ListOptions) (*corev1.PodList, error) {
	return &corev1.PodList{}, nil
}

// trackWrites reads the resources' versions, and returns a function that records which have changed since. Helm's
// own result counts every resource that it sent as updated.
func (c *helmClient) trackWrites(resources kube.ResourceList) func() {
	resources = resources.Filter(isNotHook)
	versions := make([]string, len(resources))
	errs := make([]error, len(resources))
	var reads errgroup.Group
	reads.SetLimit(readConcurrency)
	for i, info := range resources {
		reads.Go(func() error {
			if info.Name != "" {
				versions[i], errs[i] = c.run.cluster.versionOf(c.ctx, objectOf(info))
			}
			return nil
		})
	}
	_ = reads.Wait() // a resource that could not be read is not recorded
	return func() {
		for i, info := range resources {
			if errs[i] == nil {
				c.run.recordWrite(objectOf(info), versions[i], info.ResourceVersion)
			}
		}
	}
}

func isNotHook(info *resource.Info) bool {
	_, isHook := objectOf(info).GetAnnotations()[helmspec.HookAnnotation]
	return !isHook
}

// objectOf relies on Build, which makes only unstructured objects.
func objectOf(info *resource.Info) *unstructured.Unstructured {
	object, _ := info.Object.(*unstructured.Unstructured)
	return object
}

// recordWrite compares resourceVersions. An object that has none afterwards was not written.
func (r *reconciliation) recordWrite(object *unstructured.Unstructured, before, after string) {
	switch {
	case after == "" || after == before:
	case before == "":
		r.recordAction(object, ssa.CreatedAction)
	default:
		r.recordAction(object, ssa.ConfiguredAction)
	}
}

func (r *reconciliation) recordAction(object *unstructured.Unstructured, action ssa.Action) {
	if noted := (stages.ObjectAction{Object: kubeobj.NameOf(object), Action: action.String()}); !slices.Contains(r.applied.Actions, noted) {
		r.applied.Actions = append(r.applied.Actions, noted)
	}
}

// skip records, in list, that an object was not applied or not deleted.
func (r *reconciliation) skip(list *[]string, object *unstructured.Unstructured, why string) {
	if name := kubeobj.NameOf(object); !slices.Contains(*list, name) {
		*list = append(*list, name)
		r.recordAction(object, ssa.SkippedAction)
		r.notes = append(r.notes, name+" is left alone: "+why)
	}
}
