package release

import (
	"context"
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
	"github.com/sluice-gitops/sluice/stages/internal/protect"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// readConcurrency bounds the reads of one run.
const readConcurrency = 8

// nameFieldManager sets what Helm has only a global variable for.
var nameFieldManager = sync.OnceFunc(func() { kube.ManagedFieldsManager = fieldManager })

// helmClient is Helm's client, but that it notes what it changes, spares what Sluice protects, and waits as Flux does.
type helmClient struct {
	*kube.Client
	// ctx is the job's, since Helm's calls carry none.
	ctx   context.Context
	run   *reconciliation
	store *store
}

// configuration returns what one of Helm's actions on a release runs with.
func (r *reconciliation) configuration(ctx context.Context, of *store) *action.Configuration {
	nameFieldManager()
	helm.Silence()
	inner := kube.New(r.cluster)
	inner.SetLogger(slog.DiscardHandler)
	inner.Namespace = r.object.GetReleaseNamespace()
	inner.WaitContext = ctx //nolint:staticcheck // the legacy waiter reads no other
	if last := of.last(); last != nil && (of != r.store || r.want == nil) {
		inner.Namespace = last.Namespace // the spec may have moved on
	}
	config := action.NewConfiguration(action.ConfigurationSetLogger(slog.DiscardHandler))
	config.RESTClientGetter, config.Releases, config.KubeClient = r.cluster, of.storage(), &helmClient{inner, ctx, r, of}
	return config
}

// Build is where Helm gets all that it creates, updates, deletes or waits for.
func (c *helmClient) Build(text io.Reader, validate bool) (kube.ResourceList, error) {
	resources, err := c.Client.Build(text, validate)
	return slices.DeleteFunc(resources, func(info *resource.Info) bool {
		replaced := c.run.sluice.Replaces(objectOf(info))
		if replaced {
			c.run.leaveAlone(&c.run.applied.Replaced, objectOf(info), protect.StandsIn)
		}
		return replaced
	}), err
}

func (c *helmClient) Create(resources kube.ResourceList, options ...kube.ClientCreateOption) (*kube.Result, error) {
	if len(resources) == 0 {
		return &kube.Result{}, nil
	}
	defer c.watchChanges(resources)()
	return c.Client.Create(resources, options...)
}

func (c *helmClient) Update(before, after kube.ResourceList, options ...kube.ClientUpdateOption) (*kube.Result, error) {
	defer c.watchChanges(after)()
	before = before.Filter(func(info *resource.Info) bool { return after.Contains(info) || c.mayDelete(info) })
	result, err := c.Client.Update(before, after, options...)
	c.noteDeleted(result)
	return result, err
}

func (c *helmClient) Delete(resources kube.ResourceList, policy metav1.DeletionPropagation) (*kube.Result, []error) {
	if resources = resources.Filter(c.mayDelete); len(resources) == 0 {
		return &kube.Result{}, nil
	}
	result, errs := c.Client.Delete(resources, policy)
	c.noteDeleted(result)
	c.store.refusals = errs
	return result, errs
}

// OutputContainerLogsForPodList keeps a hook's log where it is: it may hold anything.
func (c *helmClient) OutputContainerLogsForPodList(*corev1.PodList, string, func(_, _, _ string) io.Writer) error {
	return nil
}

func (c *helmClient) GetPodList(string, metav1.ListOptions) (*corev1.PodList, error) {
	return &corev1.PodList{}, nil
}

func (c *helmClient) mayDelete(info *resource.Info) bool {
	why := c.run.sluice.WhyVital(objectOf(info))
	if why != "" {
		c.run.leaveAlone(&c.run.applied.Unpruned, objectOf(info), why)
	}
	return why == ""
}

// watchChanges returns a function that notes which resources were written meanwhile.
// Helm's own result counts all that it has sent as updated.
func (c *helmClient) watchChanges(resources kube.ResourceList) func() {
	resources = resources.Filter(isNoHook)
	versions, errs := make([]string, len(resources)), make([]error, len(resources))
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
	_ = reads.Wait() // what could not be read is not noted
	return func() {
		for i, info := range resources {
			if errs[i] == nil {
				c.run.noteWrite(objectOf(info), versions[i], info.ResourceVersion)
			}
		}
	}
}

func (c *helmClient) noteDeleted(result *kube.Result) {
	if result != nil {
		for _, info := range result.Deleted.Filter(isNoHook) {
			c.run.note(objectOf(info), ssa.DeletedAction)
		}
	}
}

func isNoHook(info *resource.Info) bool {
	_, isHook := objectOf(info).GetAnnotations()[helmspec.HookAnnotation]
	return !isHook
}

// objectOf relies on Build, which makes only unstructured objects.
func objectOf(info *resource.Info) *unstructured.Unstructured {
	object, _ := info.Object.(*unstructured.Unstructured)
	return object
}

// noteWrite compares resourceVersions. An object that has none afterwards was not written.
func (r *reconciliation) noteWrite(object *unstructured.Unstructured, before, after string) {
	switch {
	case after == "" || after == before:
	case before == "":
		r.note(object, ssa.CreatedAction)
	default:
		r.note(object, ssa.ConfiguredAction)
	}
}

func (r *reconciliation) note(object *unstructured.Unstructured, action ssa.Action) {
	if noted := (stages.ObjectAction{Object: kubeobj.NameOf(object), Action: action.String()}); !slices.Contains(r.applied.Actions, noted) {
		r.applied.Actions = append(r.applied.Actions, noted)
	}
}

// leaveAlone records, in list, that an object was not applied or not deleted.
func (r *reconciliation) leaveAlone(list *[]string, object *unstructured.Unstructured, why string) {
	if name := kubeobj.NameOf(object); !slices.Contains(*list, name) {
		*list = append(*list, name)
		r.note(object, ssa.SkippedAction)
		r.notes = append(r.notes, name+" is left alone: "+why)
	}
}
