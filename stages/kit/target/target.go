// Package target resolves which cluster a Kustomization or HelmRelease acts on, and as which user. Start at
// [Resolver.For]. [ClusterOf] compares the clusters of two specs without reading anything.
//
// Every read and write of a Kustomization's objects goes through its [Target]. Sluice's own access is only for the
// Kustomization itself, and for the Secrets and ConfigMaps that its spec names in its own namespace.
package target

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	corev1 "k8s.io/api/core/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/sluice-gitops/sluice/api"
)

const (
	cachedClusters = 4096
	cachedTargets  = 8192
	// discoveryTimeout stands in for a context, which a RESTMapper does not take.
	discoveryTimeout = 30 * time.Second
)

// Target is one identity's access to one cluster. Do not change it: it is shared.
type Target struct {
	// Identity is equal for two targets only if they have the same cluster, credentials and user. It changes with the
	// kubeconfig, so it can be the key of a cache. It is not meant for display.
	Identity string
	// Local marks the cluster that Sluice runs in: there is no spec.kubeConfig.
	Local bool
	// ServiceAccount is the one that is impersonated, if any.
	ServiceAccount client.ObjectKey

	Config *rest.Config
	// Client reads from the API server, not from a cache.
	Client client.WithWatch

	cluster *cluster
	http    *http.Client
	// identity is filled when it is first needed.
	identity identity
}

// Privileged reports whether the target acts with Sluice's own rights.
func (t *Target) Privileged() bool { return t.Local && t.ServiceAccount.Name == "" }

// Rediscover returns a client with an empty discovery cache.
func (t *Target) Rediscover() (client.Client, error) {
	mapper, err := newMapper(t.cluster.config)
	if err != nil {
		return nil, err
	}
	return client.New(t.Config, client.Options{Scheme: t.Client.Scheme(), HTTPClient: t.http, Mapper: mapper})
}

// Options are the settings that hold for all Kustomizations.
type Options struct {
	// DefaultServiceAccount is impersonated for a spec that names none.
	DefaultServiceAccount string
	// WorkloadIdentity allows spec.kubeConfig.configMapRef, which sends a
	// ServiceAccount's token to an address of the tenant's choice.
	WorkloadIdentity bool
	// DefaultKubeConfigAccount is the ServiceAccount for a ConfigMap of the provider generic that names none.
	DefaultKubeConfigAccount string
	// Cloud logs in for the other providers. It may be nil.
	Cloud CloudLogin
	// NoImpersonation ignores the ServiceAccounts of specs. It is for a person's command, which only reads.
	NoImpersonation bool
	// Agent says that this process runs in the cluster that its Kustomizations name.
	Agent bool
	// Tunnel returns the way to a cluster through its agent. It may be nil.
	Tunnel func(namespace string, spec *api.KustomizationSpec) http.RoundTripper
	// RequestTimeout bounds each request of a [Target]'s client, but for a watch. It is 40 seconds by default.
	RequestTimeout time.Duration
}

// Resolver finds targets. It is safe for concurrent use.
type Resolver struct {
	options Options
	scheme  *runtime.Scheme
	own     *Target

	mutex    sync.Mutex
	clusters *lru.Cache
	targets  *lru.Cache
}

// cluster is an API server with one set of credentials. All users that are impersonated with those credentials
// share its discovery.
type cluster struct {
	id     string
	config *rest.Config
	mapper apimeta.RESTMapper
}

// NewResolver returns a resolver for a Sluice whose own access is config.
func NewResolver(config *rest.Config, options Options) (*Resolver, error) {
	r := &Resolver{options: options, scheme: runtime.NewScheme(), clusters: lru.New(cachedClusters), targets: lru.New(cachedTargets)}
	if err := errors.Join(clientgoscheme.AddToScheme(r.scheme), api.AddToScheme(r.scheme)); err != nil {
		return nil, err
	}
	local, err := newCluster(localID, config)
	if err != nil {
		return nil, err
	}
	r.own, err = r.target(local, client.ObjectKey{})
	return r, err
}

const localID = "local"

// Own returns Sluice's own access to the cluster that it runs in.
func (r *Resolver) Own() *Target { return r.own }

// Impersonates reports whether an object with the given spec.serviceAccountName acts with the rights of a ServiceAccount.
func (r *Resolver) Impersonates(serviceAccount string) bool {
	return r.accountFor(serviceAccount) != ""
}

func (r *Resolver) accountFor(serviceAccount string) string {
	if r.options.NoImpersonation {
		return ""
	}
	return cmp.Or(serviceAccount, r.options.DefaultServiceAccount)
}

// For returns the target of a Kustomization in namespace. It reads the kubeconfig
// each time, so a rotated one takes effect at once. It sends nothing to a remote
// cluster. A spec that gives no target yields an [*Error].
func (r *Resolver) For(ctx context.Context, namespace string, spec *api.KustomizationSpec) (*Target, error) {
	var account client.ObjectKey
	if name := r.accountFor(spec.ServiceAccountName); name != "" {
		if err := checkName("spec.serviceAccountName", name); err != nil {
			return nil, err
		}
		account = client.ObjectKey{Namespace: namespace, Name: name}
	}
	if spec.KubeConfig == nil || r.options.Agent {
		return r.target(r.own.cluster, account)
	}
	if spec.HasAgent() && r.options.Tunnel != nil {
		return r.throughAgent(ctx, namespace, spec)
	}
	remote, err := r.remote(ctx, namespace, spec.KubeConfig)
	if err != nil {
		return nil, err
	}
	return r.target(remote, account)
}

// ForRelease is [Resolver.For] for a HelmRelease.
func (r *Resolver) ForRelease(ctx context.Context, namespace string, spec *helmv2.HelmReleaseSpec) (*Target, error) {
	return r.For(ctx, namespace, AccessOf(spec))
}

// AccessOf returns the spec of a Kustomization that has the target of a HelmRelease.
func AccessOf(spec *helmv2.HelmReleaseSpec) *api.KustomizationSpec {
	var access api.KustomizationSpec
	access.ServiceAccountName = spec.ServiceAccountName
	access.KubeConfig = spec.KubeConfig
	return &access
}

// CheckAccount returns an [*Error] if the local ServiceAccount of t is gone. The
// API server lets one be impersonated regardless, with the bindings that remain.
func (r *Resolver) CheckAccount(ctx context.Context, t *Target) error {
	if !t.Local || t.Privileged() {
		return nil
	}
	return r.read(ctx, "spec.serviceAccountName", t.ServiceAccount, &corev1.ServiceAccount{})
}

func (r *Resolver) target(in *cluster, account client.ObjectKey) (*Target, error) {
	identity := in.id
	if account.Name != "" {
		identity += " as " + account.String()
	}
	return cached(&r.mutex, r.targets, identity, func() (t *Target, err error) {
		t = &Target{Identity: identity, Local: in.id == localID, ServiceAccount: account, Config: rest.CopyConfig(in.config), cluster: in}
		if account.Name != "" {
			t.Config.Impersonate = rest.ImpersonationConfig{UserName: "system:serviceaccount:" + account.Namespace + ":" + account.Name}
		}
		bounded := rest.CopyConfig(t.Config)
		bounded.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return deadlineTransport{next, cmp.Or(r.options.RequestTimeout, defaultRequestTimeout)}
		})
		t.http, err = rest.HTTPClientFor(bounded)
		if err != nil {
			return nil, err
		}
		t.Client, err = client.NewWithWatch(t.Config, client.Options{Scheme: r.scheme, HTTPClient: t.http, Mapper: in.mapper})
		return t, err
	})
}

func newCluster(id string, config *rest.Config) (*cluster, error) {
	config = rest.CopyConfig(config)
	config.WarningHandlerWithContext = rest.NoWarnings{} // a warning can quote a secret
	config.QPS = -1                                      // leave rate limiting to the API server's flow control
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return redactingTransport{next} })
	mapper, err := newMapper(config)
	return &cluster{id: id, config: config, mapper: mapper}, err
}

func newMapper(config *rest.Config) (apimeta.RESTMapper, error) {
	config = rest.CopyConfig(config)
	config.Timeout = discoveryTimeout
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	return apiutil.NewDynamicRESTMapper(config, httpClient)
}

// cached returns the value for key, and creates it if needed. It holds the lock meanwhile, so create must send no request.
func cached[V any](mutex *sync.Mutex, cache *lru.Cache, key string, create func() (*V, error)) (*V, error) {
	mutex.Lock()
	defer mutex.Unlock()
	entry, _ := cache.Get(key)
	if value, found := entry.(*V); found {
		return value, nil
	}
	value, err := create()
	if err != nil {
		return nil, err
	}
	cache.Add(key, value)
	return value, nil
}
