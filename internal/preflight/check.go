// Package preflight says what would happen if Sluice took over from Flux in a cluster, or Flux from Sluice. It reads
// and makes dry runs, and never writes.
//
// [Read] lists the cluster, [Translate] turns the controllers' flags into those of serve, and [Check] fetches, renders
// and compares under those flags. [CheckBack] needs only what Read has listed.
package preflight

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/install"
	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/stages/kit/protect"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// concurrency is how many sources or owners are checked at once.
const concurrency = 8

// Env is what [Check] works with.
type Env struct {
	Config *rest.Config
	// Targets must not impersonate: the person who runs preflight may have no right to.
	Targets *target.Resolver
	// Previewer has the workers of serve, up to the gate. They get no cloud identity.
	Previewer *preview.Previewer
	// FetchTimeout is how long one fetch may take, with its retries. A source that needs longer is not checked.
	FetchTimeout time.Duration
	// Progress is told after each owner how many are done.
	Progress func(done, known int)
}

// checker is one call of [Check].
type checker struct {
	Env
	cluster  *Cluster
	settings Settings
	// options are those that serve would have.
	options controller.Options
	sources *sources

	mutex  sync.Mutex
	items  []Item
	counts Counts
	needs  needs
	// rendered has the inventory id of every rendered object, with its cluster.
	rendered map[string]bool
	// inventories wait until all owners have rendered, since an object may have moved.
	inventories []inventory
}

// needs is what the objects ask of serve beyond the controllers' flags.
type needs struct {
	// ownIdentity has the roles whose pod identity some object uses.
	ownIdentity   map[string]bool
	ownForSOPS    bool
	ownForCluster bool
	// takeovers names the suspended sources whose artifact only source-controller has.
	takeovers []string
}

// Check fetches, renders and compares as serve would with settings, and writes nothing.
func Check(ctx context.Context, env Env, cluster *Cluster, settings Settings) (Report, error) {
	selector, err := labels.Parse(settings.Get(selectorFlag))
	if err != nil {
		return Report{}, fmt.Errorf("the controllers' --%s: %w", selectorFlag, err)
	}
	c := &checker{Env: env, cluster: cluster, settings: settings, items: slices.Clone(settings.Items), rendered: map[string]bool{}, needs: needs{ownIdentity: map[string]bool{}}}
	c.options = controller.Options{
		LenientVariables: settings.Gates.LenientVariables, HelmGates: settings.Gates.Helm,
		NoCrossNamespaceRefs: settings.isOn(crossNamespaceFlag), NoRemoteBases: settings.isOn(remoteBasesFlag),
		Scope: controller.Scope{Selector: selector, FluxSources: settings.FluxSources, Helm: settings.Helm},
	}
	c.items = append(c.items, checkInstallation(cluster, settings.Scope)...)
	c.sources = newSources(ctx, c)
	if err := c.runAll(ctx, c.tasks()); err != nil {
		return Report{}, err
	}
	if err := c.findStale(ctx); err != nil {
		return Report{}, err
	}
	settings = c.needs.addTo(settings)
	return Report{Items: sortItems(c.items), Counts: c.counts, Flags: settings.Args(), Steps: moveSteps(cluster, settings, c.needs)}, nil
}

func (c *checker) tasks() (tasks []func(context.Context) error) {
	isDue := func(object metav1.Object) bool {
		return c.options.Scope.Selects(object) && object.GetDeletionTimestamp().IsZero()
	}
	for _, view := range c.cluster.Sources {
		if c.options.Scope.Fetches(view) && isDue(view) {
			c.counts.Sources++
			tasks = append(tasks, func(context.Context) error { return c.sources.check(refOf(view)) })
		}
	}
	for _, k := range c.cluster.Kustomizations {
		if isDue(&k) {
			c.counts.Kustomizations++
			tasks = append(tasks, func(ctx context.Context) error { return c.checkKustomization(ctx, &k) })
		}
	}
	for _, release := range c.cluster.Releases {
		if c.settings.Helm && isDue(&release) {
			c.counts.HelmReleases++
			tasks = append(tasks, func(ctx context.Context) error { return c.checkRelease(ctx, &release) })
		}
	}
	return tasks
}

func (c *checker) runAll(ctx context.Context, tasks []func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrency)
	done := 0
	for _, task := range tasks {
		group.Go(func() error {
			err := task(ctx)
			c.locked(func() {
				done++
				c.Progress(done, len(tasks))
			})
			return err
		})
	}
	return group.Wait()
}

func (c *checker) locked(edit func()) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	edit()
}

func (c *checker) add(item Item) {
	item.Message = controller.Clip(item.Message)
	c.locked(func() { c.items = append(c.items, item) })
}

// addFailure reports what Sluice cannot do with an object. That blocks the move, unless the object fails under Flux too.
func (c *checker) addFailure(ref controller.Ref, object controller.Object, message, fix string) {
	if failsUnderFlux(object) {
		c.add(Item{Level: Note, Object: ref.String(), Message: "it fails under Flux, and would under Sluice: " + message, Fix: fix})
		return
	}
	c.add(Item{Level: Blocker, Object: ref.String(), Message: message, Fix: fix})
}

func failsUnderFlux(object controller.Object) bool {
	ready := controller.Ready(object)
	return ready.Status == metav1.ConditionFalse && ready.Reason != meta.DependencyNotReadyReason
}

func (c *checker) client() client.Client { return c.Targets.Own().Client }

func (c *checker) installation(here bool) protect.Installation {
	return protect.Installation{Here: here, Namespace: install.Namespace, FluxSources: c.settings.FluxSources, Helm: c.settings.Helm}
}

func (n needs) addTo(settings Settings) Settings {
	settings.Flags = maps.Clone(settings.Flags)
	if n.ownForSOPS {
		settings.Flags["sops-own-identity"] = []string{"true"}
	}
	if n.ownForCluster {
		settings.Flags["kubeconfig-own-identity"] = []string{"true"}
	}
	return settings
}

// checkInstallation finds what stands in the way in Flux's own objects.
func checkInstallation(cluster *Cluster, scope Scope) (items []Item) {
	for _, kind := range cluster.Outdated {
		items = append(items, Item{Level: Blocker, Object: kind.GroupKind().String(), Message: "the cluster does not serve " + kind.Version + ", so these objects were not read",
			Fix: "upgrade to Flux 2.9 first, with flux migrate"})
	}
	if len(cluster.withRole(kustomizeRole)) == 0 {
		items = append(items, Item{Level: Unchecked, Object: kustomizeRole, Message: "no Deployment runs it, so its flags were not read", Fix: "give serve the tenancy flags of the controller, wherever it runs"})
	}
	for _, controller := range cluster.Controllers {
		if scope.replaces(controller.Role) && controller.isShard() && controller.Owner != "" && controller.Replicas > 0 {
			items = append(items, Item{Level: Blocker, Object: controller.String(),
				Message: "the Kustomization " + controller.Owner + " applies this copy of " + controller.Role + ", so Sluice would start it again, and then wait for it",
				Fix:     "remove the Deployment from the repository, or give it replicas: 0 there"})
		}
	}
	return items
}
