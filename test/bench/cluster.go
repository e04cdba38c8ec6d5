package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/test/kit/controlplane"
	"github.com/sluice-gitops/sluice/test/kit/gitserver"
	"github.com/sluice-gitops/sluice/test/kit/program"
)

const (
	// writers is how many requests the benchmark itself has under way, as many as Flux's --concurrent.
	writers  = 10
	patience = 15 * time.Minute
)

// cluster is a new API server with the CRDs and namespaces, and a Git server with the fleet.
type cluster struct {
	*controlplane.ControlPlane
	dir        string
	git        *gitserver.Server
	repository *gitserver.Repository
	// revision is the newest commit.
	revision string
}

// withCluster calls use with a cluster for a fleet of n, and removes it again.
func (b *bench) withCluster(ctx context.Context, n int, use func(*cluster) error) (err error) {
	c := &cluster{}
	c.dir, err = b.scratch()
	if err != nil {
		return err
	}
	c.ControlPlane, err = controlplane.Start(c.dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Stop()) }()
	c.git, err = gitserver.Start(gitserver.Options{})
	if err != nil {
		return err
	}
	defer c.git.Close()
	c.repository, err = c.git.Create("fleet")
	if err != nil {
		return err
	}
	if output, err := c.program(b.sluice).Run(ctx, "install"); err != nil {
		return fmt.Errorf("sluice install: %w\n%s", err, output)
	}
	if err := c.commit(fleet(n)); err != nil {
		return err
	}
	if err := each(append(appNames(n), append(chainNames(), home)...), func(name string) error {
		return client.IgnoreAlreadyExists(c.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
	}); err != nil {
		return err
	}
	return use(c)
}

func appNames(n int) (names []string) {
	for i := range n {
		names = append(names, appName(i))
	}
	return names
}

func chainNames() []string { return []string{"link-1", "link-2", "link-3", "link-4", "link-5"} }

func each(names []string, do func(name string) error) error {
	var group errgroup.Group
	group.SetLimit(writers)
	for _, name := range names {
		group.Go(func() error { return do(name) })
	}
	return group.Wait()
}

func (c *cluster) program(binary string) program.Program {
	return program.Program{Binary: binary, Kubeconfig: c.Kubeconfig, Env: []string{"RUNTIME_NAMESPACE=" + home}}
}

func (c *cluster) commit(files map[string]string) (err error) {
	c.revision, err = c.repository.Commit(gitserver.Change{Message: "Change", Files: files})
	return err
}

func source() *sourcev1.GitRepository {
	return &sourcev1.GitRepository{ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: "flux-system"}}
}

// addSource returns once the first commit has been fetched.
func (c *cluster) addSource(ctx context.Context) error {
	repository := source()
	repository.Spec = sourcev1.GitRepositorySpec{
		URL: c.repository.URL, Reference: &sourcev1.GitRepositoryRef{Branch: gitserver.DefaultBranch}, Interval: metav1.Duration{Duration: time.Hour},
	}
	if err := c.Client.Create(ctx, repository); err != nil {
		return err
	}
	return c.Await(ctx, repository, func() bool { return repository.Status.Artifact != nil })
}

// request asks for a reconciliation, as a webhook does after a push.
func (c *cluster) request(ctx context.Context, object client.Object) error {
	request := fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, meta.ReconcileRequestAnnotation, c.revision)
	return c.Client.Patch(ctx, object, client.RawPatch(types.MergePatchType, []byte(request)))
}

func (c *cluster) create(ctx context.Context, manifest string) error {
	var object api.Kustomization
	if err := yaml.Unmarshal([]byte(manifest), &object); err != nil {
		return err
	}
	return c.Client.Create(ctx, &object)
}

// timeUntilReady times begin, and the wait until each of the Kustomizations is Ready at the newest commit.
func (c *cluster) timeUntilReady(ctx context.Context, names []string, begin func() error) (seconds, error) {
	return timeUntil(ctx, c, &api.KustomizationList{}, names, begin, func(k *api.Kustomization) bool {
		return strings.HasSuffix(k.Status.LastAppliedRevision, c.revision) && apimeta.IsStatusConditionTrue(k.Status.Conditions, meta.ReadyCondition)
	})
}

// timeUntil times begin, and the wait until each of the named objects is done.
func timeUntil[O client.Object](ctx context.Context, c *cluster, list client.ObjectList, names []string, begin func() error, isDone func(O) bool) (seconds, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := c.Client.List(ctx, list, client.InNamespace(home), client.Limit(1)); err != nil {
		return 0, err
	}
	behind := sets.New(names...)
	watcher, err := c.Client.Watch(ctx, list, &client.ListOptions{Namespace: home, Raw: &metav1.ListOptions{ResourceVersion: list.GetResourceVersion()}})
	if err != nil {
		return 0, err
	}
	defer watcher.Stop()
	var beginning errgroup.Group
	began := time.Now()
	beginning.Go(begin)
	for event := range watcher.ResultChan() {
		if object, ok := event.Object.(O); ok && isDone(object) {
			behind.Delete(object.GetName())
		}
		if len(behind) == 0 {
			return seconds(time.Since(began)), beginning.Wait()
		}
	}
	return 0, errors.Join(beginning.Wait(), fmt.Errorf("%d objects are not ready", len(behind)))
}
