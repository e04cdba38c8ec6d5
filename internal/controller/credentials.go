package controller

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	cliobject "github.com/fluxcd/cli-utils/pkg/object"
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// cachedCredentials is the size of each cache in [credentials]. A cluster takes one entry, and one more for each further user.
const cachedCredentials = 8192

// credentials caches what the controllers derive from Secrets, since every reconcile needs that. It holds no Secret.
// An entry counts only while the watch of Secrets' metadata shows the same version, and the event that ends it also
// starts the reconciles. The stages do not use it: they read the API server.
type credentials struct {
	// digests are by a Secret's name, and targets by [access].
	digests *lru.Cache
	targets *lru.Cache
}

func newCredentials() credentials {
	return credentials{digests: lru.New(cachedCredentials), targets: lru.New(cachedCredentials)}
}

// access is all that a spec contributes to its target.
type access struct {
	cluster        target.ClusterRef
	key            string
	serviceAccount string
	// agent is the name of a cluster that has one.
	agent string
}

type secretVersion struct {
	uid             types.UID
	resourceVersion string
}

type derived[V any] struct {
	from  secretVersion
	value V
}

// fromSecret returns what derive has made of a Secret, unless that has changed since. Derive must read the API server,
// which is never behind the watch. A Secret that the watch lacks may just have been created, so it is always read.
func fromSecret[V any](ctx context.Context, watched client.Reader, secret client.ObjectKey, cache *lru.Cache, key lru.Key, derive func() (V, error)) (V, error) {
	metadata := MetadataOf(SecretKind)
	if watched.Get(ctx, secret, metadata) != nil {
		cache.Remove(key)
		return derive()
	}
	version := secretVersion{uid: metadata.UID, resourceVersion: metadata.ResourceVersion}
	entry, _ := cache.Get(key)
	if known, found := entry.(derived[V]); found && known.from == version {
		return known.value, nil
	}
	value, err := derive()
	if err == nil {
		cache.Add(key, derived[V]{from: version, value: value})
	}
	return value, err
}

// TargetOf is [target.Resolver.For], with no request while the Secret of spec.kubeConfig stays the same.
func (e *Env) TargetOf(ctx context.Context, namespace string, spec *api.KustomizationSpec) (*target.Target, error) {
	resolve := func() (*target.Target, error) { return e.Options.Targets.For(ctx, namespace, spec) }
	if spec.KubeConfig == nil || spec.KubeConfig.SecretRef == nil {
		return resolve()
	}
	reference := spec.KubeConfig.SecretRef
	key := access{cluster: target.ClusterOf(namespace, spec.KubeConfig), key: reference.Key, serviceAccount: spec.ServiceAccountName}
	if spec.HasAgent() {
		key.agent = spec.Member.Cluster
	}
	return fromSecret(ctx, e.Client, client.ObjectKey{Namespace: namespace, Name: reference.Name}, e.credentials.targets, key, resolve)
}

// TargetOfRelease is [Env.TargetOf] for a HelmRelease.
func (e *Env) TargetOfRelease(ctx context.Context, namespace string, spec *helmv2.HelmReleaseSpec) (*target.Target, error) {
	return e.TargetOf(ctx, namespace, target.AccessOf(spec))
}

// reviewTimeout bounds how long a cluster that does not answer holds up a reconcile.
const reviewTimeout = 5 * time.Second

// CannotApply reports whether the target of a spec is sure to refuse an apply of an object.
func (e *Env) CannotApply(ctx context.Context, namespace string, spec *api.KustomizationSpec, id cliobject.ObjMetadata) bool {
	ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
	defer cancel()
	cluster, err := e.TargetOf(ctx, namespace, spec)
	return err == nil && cluster.Refuses(ctx, "patch", id)
}

// PutCredentials fills [stages.CredentialsSlot]. An object that is missing is for the stage to report.
func (e *Env) PutCredentials(ctx context.Context, inputs *stages.Payloads, namespace string, references []Reference) error {
	if len(references) == 0 {
		return nil
	}
	digests := map[string]string{}
	for _, reference := range references {
		digest, err := e.digestOf(ctx, reference.Kind, client.ObjectKey{Namespace: namespace, Name: reference.Name})
		if err != nil {
			return err
		}
		digests[reference.Kind+"/"+reference.Name] = digest
	}
	return stages.CredentialsSlot.Put(ctx, inputs, digests)
}

func (e *Env) digestOf(ctx context.Context, kind string, name client.ObjectKey) (string, error) {
	read := func() (string, error) { return e.readDigest(ctx, kind, name) }
	if kind != SecretKind {
		return read()
	}
	return fromSecret(ctx, e.Client, name, e.credentials.digests, name, read)
}

func (e *Env) readDigest(ctx context.Context, kind string, name client.ObjectKey) (string, error) {
	found := &unstructured.Unstructured{}
	found.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(kind))
	if err := e.GetLive(ctx, name, found); client.IgnoreNotFound(err) != nil {
		return "", err
	}
	content := found.Object["data"]
	if kind == sourcespec.ServiceAccountKind {
		content = found.GetUID() // its pull Secrets are references of their own
	}
	encoded, err := json.Marshal(content)
	return fmt.Sprintf("%x", sha256.Sum256(encoded)), err
}
