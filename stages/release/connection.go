package release

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/fluxcd/cli-utils/pkg/object"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/stages/kit/target"
)

const (
	// fieldManager is helm-controller's, so that a release can pass between the two with no conflict and no field left behind.
	fieldManager = "helm-controller"
	// requestTimeout bounds Helm's requests, which have no deadline. The API server's own is a minute.
	requestTimeout = 90 * time.Second
)

// connection is one job's access to a target. Helm's requests take no context and use no client of ours, so the
// transport cancels and fences them.
type connection struct {
	target    *target.Target
	config    *rest.Config
	client    client.Client
	core      corev1.CoreV1Interface
	discovery discovery.CachedDiscoveryInterface
	// writes counts the requests that could change something.
	writes atomic.Int64
}

// connect returns a connection that lasts as long as ctx, and asks permit before each write.
func connect(ctx context.Context, to *target.Target, permit func() error) (*connection, error) {
	c := &connection{target: to, config: rest.CopyConfig(to.Config)}
	c.config.Timeout = requestTimeout
	countAndPermit := func() error {
		c.writes.Add(1)
		return permit()
	}
	c.config.Wrap(func(next http.RoundTripper) http.RoundTripper { return fencedTransport{ctx, countAndPermit, next} })
	httpClient, err := rest.HTTPClientFor(c.config)
	if err != nil {
		return nil, err
	}
	apis, err := discovery.NewDiscoveryClientForConfigAndClient(c.config, httpClient)
	if err != nil {
		return nil, err
	}
	c.discovery = memory.NewMemCacheClient(apis)
	c.core, err = corev1.NewForConfigAndClient(c.config, httpClient)
	if err != nil {
		return nil, err
	}
	c.client, err = client.New(c.config, client.Options{HTTPClient: httpClient, Scheme: to.Client.Scheme(), Mapper: to.Client.RESTMapper()})
	return c, err
}

type fencedTransport struct {
	job    context.Context
	permit func() error
	next   http.RoundTripper
}

func (f fencedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet && !request.URL.Query().Has("dryRun") {
		if err := f.permit(); err != nil {
			return nil, err
		}
	}
	if err := f.job.Err(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(request.Context())
	forget := context.AfterFunc(f.job, cancel)
	context.AfterFunc(ctx, func() { forget() })
	return f.next.RoundTrip(request.WithContext(ctx))
}

func denyWrites() error { return errors.New("only the apply stage writes to a cluster") }

// versionOf returns the resourceVersion of the live object, or "" if there is none.
func (c *connection) versionOf(ctx context.Context, object *unstructured.Unstructured) (string, error) {
	live, err := c.metadataOf(ctx, object)
	return live.ResourceVersion, client.IgnoreNotFound(err)
}

func (c *connection) metadataOf(ctx context.Context, object *unstructured.Unstructured) (*metav1.PartialObjectMetadata, error) {
	live := &metav1.PartialObjectMetadata{}
	live.SetGroupVersionKind(object.GroupVersionKind())
	return live, c.client.Get(ctx, client.ObjectKeyFromObject(object), live)
}

// read returns an object in the API server's preferred version.
func (c *connection) read(ctx context.Context, id object.ObjMetadata) (*unstructured.Unstructured, error) {
	mapping, err := c.client.RESTMapper().RESTMapping(id.GroupKind)
	if err != nil {
		return nil, err
	}
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(mapping.GroupVersionKind)
	return live, c.client.Get(ctx, client.ObjectKey{Namespace: id.Namespace, Name: id.Name}, live)
}

// The methods below are those of Helm's RESTClientGetter.

func (c *connection) ToRESTConfig() (*rest.Config, error) { return rest.CopyConfig(c.config), nil }

func (c *connection) ToDiscoveryClient() (discovery.CachedDiscoveryInterface, error) {
	return c.discovery, nil
}

// ToRESTMapper returns a mapper that repeats discovery for an unknown kind, so spec.persistentClient has no effect.
func (c *connection) ToRESTMapper() (apimeta.RESTMapper, error) { return c.client.RESTMapper(), nil }

func (c *connection) ToRawKubeConfigLoader() clientcmd.ClientConfig {
	return clientcmd.NewDefaultClientConfig(clientcmdapi.Config{}, &clientcmd.ConfigOverrides{})
}
