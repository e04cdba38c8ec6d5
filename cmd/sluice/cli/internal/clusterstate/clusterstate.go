// Package clusterstate reads the overview of a cluster with a user's own rights. Start at [Open].
package clusterstate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluice-gitops/sluice/api/changepolicy"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/go-logr/logr"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/kube"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/exclusive"
	"github.com/sluice-gitops/sluice/internal/overview"
	"github.com/sluice-gitops/sluice/internal/view"
)

const (
	// listTimeout keeps a silent API server from holding the command.
	listTimeout = 30 * time.Second
	// leaseInterval is how often a watch asks whether the API server answers, and a controller runs.
	leaseInterval = 3 * time.Second
)

// Reader reads the kinds that its user may list.
type Reader struct {
	config    *rest.Config
	cluster   client.Client
	objects   overview.Reader
	namespace string
	kinds     []schema.GroupVersionKind
	unchecked []string

	// leases are as the API server last answered.
	leases          []coordinationv1.Lease
	asked, answered time.Time
}

// Open connects as kubectl does, and reads the overview of a namespace, or of all for "". A user who may
// not list all gets that of fallback, or else of the kubeconfig's namespace.
func Open(ctx context.Context, namespace, fallback string) (*Reader, view.Overview, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	config, _, err := kube.Connect()
	if err != nil {
		return nil, view.Overview{}, err
	}
	config.Timeout = listTimeout // discovery takes no context
	scheme, err := controller.NewScheme()
	r := &Reader{config: config, namespace: namespace}
	if err == nil {
		err = coordinationv1.AddToScheme(scheme)
	}
	if err == nil {
		r.cluster, err = client.New(config, client.Options{Scheme: scheme})
	}
	if err != nil {
		return nil, view.Overview{}, err
	}
	r.objects = overview.Reader{Reader: r.cluster, Scheme: scheme}
	seen, err := r.readFirst(ctx)
	if errors.Is(err, errNoRights) && namespace == "" {
		r.namespace = cmp.Or(fallback, kube.ContextNamespace())
		seen, err = r.readFirst(ctx)
		r.unchecked = append(r.unchecked, "namespaces other than "+r.namespace+": you may not list them all")
	}
	if err == nil {
		r.addLiveness(ctx, &seen)
	}
	return r, seen, err
}

var errNoRights = errors.New("you may list no Kustomization, HelmRelease or Fleet; --namespace names a namespace to look at")

// readFirst finds out which kinds can be read.
func (r *Reader) readFirst(ctx context.Context) (seen view.Overview, err error) {
	r.kinds = nil
	r.unchecked = nil
	var forbidden []string
	var hasOwners bool
	for _, kind := range overview.Kinds(true) {
		_, err := r.cluster.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
		if apimeta.IsNoMatchError(err) {
			continue
		}
		if err == nil {
			err = r.objects.Read(ctx, &seen, kind, client.InNamespace(r.namespace))
		}
		switch {
		case apierrors.IsForbidden(err):
			forbidden = append(forbidden, kind.Kind)
		case err != nil:
			return seen, fmt.Errorf("listing each %s: %w", kind.Kind, err)
		default:
			r.kinds = append(r.kinds, kind)
			hasOwners = hasOwners || (kind.Group != sourcev1.GroupVersion.Group && kind.Kind != changepolicy.Kind)
		}
	}
	switch {
	case !hasOwners && len(forbidden) == 0:
		return seen, errors.New("the cluster has no CRD of Flux or Sluice: run 'sluice install', or check your kubeconfig's context")
	case !hasOwners:
		return seen, errNoRights
	case len(forbidden) > 0:
		r.unchecked = append(r.unchecked, "kinds that you may not list: "+strings.Join(forbidden, ", "))
	}
	return seen, nil
}

// Watch makes all later reads come from a cache, until ctx ends.
func (r *Reader) Watch(ctx context.Context) error {
	ctrllog.SetLogger(logr.Discard()) // a lost watch shows as stale
	klog.SetLogger(logr.Discard())
	options := cache.Options{Scheme: r.objects.Scheme, Mapper: r.cluster.RESTMapper(), DefaultTransform: cache.TransformStripManagedFields()}
	if r.namespace != "" {
		options.DefaultNamespaces = map[string]cache.Config{r.namespace: {}}
	}
	options.DefaultWatchErrorHandler = func(context.Context, *toolscache.Reflector, error) {}
	config := rest.CopyConfig(r.config)
	config.Timeout = 0
	cached, err := cache.New(config, options)
	if err != nil {
		return err
	}
	go func() { _ = cached.Start(ctx) }() // it fails only if it is started twice
	cached.WaitForCacheSync(ctx)
	r.objects.Reader = cached
	return nil
}

// Read returns the overview, without its summary.
func (r *Reader) Read(ctx context.Context) (seen view.Overview, err error) {
	for _, kind := range r.kinds {
		if err := r.objects.Read(ctx, &seen, kind, client.InNamespace(r.namespace)); err != nil {
			return seen, err
		}
	}
	r.addLiveness(ctx, &seen)
	return seen, nil
}

// addLiveness says whether the statuses are kept current, and what was not looked at.
func (r *Reader) addLiveness(ctx context.Context, seen *view.Overview) {
	if time.Since(r.asked) >= leaseInterval {
		ctx, cancel := context.WithTimeout(ctx, leaseInterval)
		defer cancel()
		leases, err := exclusive.ListLeases(ctx, r.cluster)
		r.asked = time.Now()
		if err == nil || apierrors.IsForbidden(err) {
			r.answered = r.asked
			r.leases = exclusive.StoreLeases(leases, controller.Scope{})
		}
	}
	seen.Owners = append([]view.Owner{}, seen.Owners...)
	seen.Stale = overview.StaleAt(time.Now(), r.answered, r.leases)
	seen.Unchecked = slices.Clone(r.unchecked)
	if len(r.leases) == 0 {
		seen.Unchecked = append(seen.Unchecked, "whether sluice serve is running: you can see no Lease of it")
	}
}
